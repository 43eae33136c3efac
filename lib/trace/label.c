#include "trace/label.h"

#include <stddef.h>
#include <string.h>

#define FILLER_MAGIC 0x184D2A5E
#define CHECKED_SIZE (LABEL_SIZE - 4)

static void store(uint8_t *bytes, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

static uint64_t load(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;

    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static uint32_t fnv1a(const uint8_t *bytes, size_t size)
{
    uint32_t hash = 2166136261U;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 16777619U;
    return hash;
}

void label_encode(const struct label *label, uint8_t bytes[LABEL_SIZE])
{
    for (size_t i = 0; i < LABEL_SIGNATURE_SIZE; i++)
        bytes[i] = (uint8_t)LABEL_SIGNATURE[i];
    store(bytes + 16, 2, label->version);
    store(bytes + 18, 2, label->flags);
    store(bytes + 20, 4, label->frame_size);
    store(bytes + LABEL_JOB_ID_OFFSET, 8, label->job_id);
    store(bytes + 32, 8, label->sequence);
    store(bytes + 40, 8, label->first_kept);
    store(bytes + CHECKED_SIZE, 4, fnv1a(bytes, CHECKED_SIZE));
}

bool label_decode(const uint8_t bytes[LABEL_SIZE], struct label *label)
{
    if (memcmp(bytes, LABEL_SIGNATURE, LABEL_SIGNATURE_SIZE) != 0 ||
        load(bytes + CHECKED_SIZE, 4) != fnv1a(bytes, CHECKED_SIZE))
        return false;
    *label = (struct label){
        .version = (uint16_t)load(bytes + 16, 2),
        .flags = (uint16_t)load(bytes + 18, 2),
        .frame_size = (uint32_t)load(bytes + 20, 4),
        .job_id = load(bytes + LABEL_JOB_ID_OFFSET, 8),
        .sequence = load(bytes + 32, 8),
        .first_kept = load(bytes + 40, 8),
    };
    return label->first_kept <= label->sequence && label->sequence < UINT64_MAX;
}

void filler_encode(uint64_t gap, uint8_t bytes[FILLER_SIZE])
{
    store(bytes, 4, FILLER_MAGIC);
    store(bytes + 4, 4, gap - FILLER_SIZE);
}

bool filler_decode(const uint8_t bytes[FILLER_SIZE], uint64_t *gap)
{
    *gap = load(bytes + 4, 4) + FILLER_SIZE;
    return load(bytes, 4) == FILLER_MAGIC;
}
