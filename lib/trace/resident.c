#include "trace/resident.h"

#include <string.h>

#include "base/bytes.h"
#include "base/memory.h"

/* Numbers are capped so that adding a few of them cannot overflow. */
#define LARGEST_NUMBER (UINT64_MAX >> 4)

uint64_t sample_fit_parts(struct resident_sample *sample)
{
    uint64_t *const surest_first[] = {&sample->unknown,  &sample->pinned, &sample->inherited,
                                      &sample->copied,   &sample->blocks, &sample->tensors,
                                      &sample->mappings, &sample->kept};
    uint64_t left = sample->anonymous;

    if (sample->pinned_shared > sample->shared)
        sample->pinned_shared = sample->shared;
    for (size_t i = 0; i < COUNT_OF(surest_first); i++) {
        if (*surest_first[i] > left)
            *surest_first[i] = left;
        left -= *surest_first[i];
    }
    return left;
}

static uint64_t number_in(const void *numbers, size_t index)
{
    uint64_t number;

    memcpy(&number, (const char *)numbers + index * sizeof(number), sizeof(number));
    return number < LARGEST_NUMBER ? number : LARGEST_NUMBER;
}

/* Writes a struct of numbers as a count and the numbers. Zeros at its end are left out. */
static void put_row(struct buffer *buffer, const void *numbers, size_t size)
{
    size_t count = size / sizeof(uint64_t);

    while (count && !number_in(numbers, count - 1))
        count--;
    put_varint(buffer, count);
    for (size_t i = 0; i < count; i++)
        put_varint(buffer, number_in(numbers, i));
}

static void get_row(struct cursor *cursor, void *numbers, size_t size)
{
    memset(numbers, 0, size);
    for (uint64_t i = 0, count = get_varint(cursor); i < count && !cursor->failed; i++) {
        uint64_t number = get_at_most(cursor, LARGEST_NUMBER);

        if (i < size / sizeof(number))
            memcpy((char *)numbers + i * sizeof(number), &number, sizeof(number));
    }
}

#define PUT_ROW(buffer, row) put_row(buffer, &(row), sizeof(row))
#define GET_ROW(cursor, row) get_row(cursor, &(row), sizeof(row))

void put_resident_state(struct buffer *buffer, const struct resident *resident)
{
    PUT_ROW(buffer, resident->totals);
    PUT_ROW(buffer, resident->highest);
    PUT_ROW(buffer, resident->last);
    PUT_ROW(buffer, resident->most_kept);
    put_varint(buffer, resident->gpu_count);
    for (size_t i = 0; i < resident->gpu_count; i++)
        PUT_ROW(buffer, resident->gpus[i]);
}

void get_resident_state(struct cursor *cursor, struct resident *resident)
{
    GET_ROW(cursor, resident->totals);
    GET_ROW(cursor, resident->highest);
    GET_ROW(cursor, resident->last);
    GET_ROW(cursor, resident->most_kept);
    resident->gpu_count = get_at_most(cursor, MAX_SAMPLED_DEVICES);
    for (size_t i = 0; i < resident->gpu_count; i++)
        GET_ROW(cursor, resident->gpus[i]);
}

void put_job_resident_state(struct buffer *buffer, const struct job_resident *resident)
{
    PUT_ROW(buffer, resident->totals);
    PUT_ROW(buffer, resident->highest);
    PUT_ROW(buffer, resident->last);
}

void get_job_resident_state(struct cursor *cursor, struct job_resident *resident)
{
    GET_ROW(cursor, resident->totals);
    GET_ROW(cursor, resident->highest);
    GET_ROW(cursor, resident->last);
}
