#include "nvtx_names.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "record/record.h"
#include "record/stacks/hash.h"
#include "record/wiping.h"

#define BUCKET_BITS 10
#define ARENA_SIZE (1 << 20)

struct nvtx_name {
    const struct nvtx_name *next;
    const void *domain, *handle;
    char text[];
};

/* Names are only added, at the head of a list, and never change once they are in it. The arena
 * takes memory only as it fills. */
static const struct nvtx_name *_Atomic buckets[1 << BUCKET_BITS];
static void *_Atomic arena_slot;
static _Atomic size_t arena_used;

const char *nvtx_narrow(const wchar_t *wide, char buffer[NVTX_NAME_SIZE])
{
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    size_t length = 0;

    if (!wide)
        return NULL;
    for (; *wide; wide++) {
        uint32_t code = (uint32_t)*wide;
        if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
            code = 0xFFFD;

        size_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        if (length + 1 + more >= NVTX_NAME_SIZE)
            break;
        buffer[length++] = (char)(leads[more] | code >> 6 * more);
        while (more--)
            buffer[length++] = (char)(0x80 | (code >> 6 * more & 0x3F));
    }
    buffer[length] = '\0';
    return buffer;
}

void *nvtx_handle_for(const char *text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325); /* FNV-1a */

    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    return (void *)(uintptr_t)(hash ? hash : 1);
}

static const struct nvtx_name *_Atomic *bucket_of(const void *handle)
{
    return &buckets[hash_slot((uintptr_t)handle, BUCKET_BITS)];
}

/* A tool may number its handles within each domain, and a program may use one outside its own. */
const char *nvtx_kept_name(const void *domain, const void *handle)
{
    const char *elsewhere = NULL;

    for (const struct nvtx_name *name = *bucket_of(handle); name; name = name->next) {
        if (name->handle == handle && name->domain == domain)
            return name->text;
        if (name->handle == handle)
            elsewhere = name->text;
    }
    return elsewhere;
}

static void add(const void *domain, const void *handle, const char *text, size_t length)
{
    size_t size = sizeof(struct nvtx_name) +
                  (length / _Alignof(struct nvtx_name) + 1) * _Alignof(struct nvtx_name);
    size_t offset = atomic_fetch_add(&arena_used, size);
    char *arena = kept_on_fork(&arena_slot, ARENA_SIZE);

    if (!arena || offset + size > ARENA_SIZE) {
        if (offset <= ARENA_SIZE)
            record_notice("The program registered too many NVTX strings, so ranges that use the "
                          "later ones have no name. Reuse the same names in each step.");
        return;
    }

    struct nvtx_name *name = (struct nvtx_name *)(arena + offset);
    const struct nvtx_name *_Atomic *bucket = bucket_of(handle);
    name->domain = domain;
    name->handle = handle;
    memcpy(name->text, text, length);
    name->next = *bucket;
    while (!atomic_compare_exchange_weak(bucket, &name->next, name))
        ;
}

void nvtx_keep_name(const void *domain, const void *handle, const char *text)
{
    const char *kept = nvtx_kept_name(domain, handle);

    if (handle && text && (!kept || strncmp(kept, text, SPOOL_MAX_TEXT)))
        add(domain, handle, text, strnlen(text, SPOOL_MAX_TEXT));
}
