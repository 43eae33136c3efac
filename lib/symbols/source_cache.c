#include "symbols/source_cache.h"

#include <stdlib.h>

#include "symbols/namesakes.h"

struct shelved {
    uint64_t key; /* the address of its path */
    struct source_proof proof;
    struct listing *listing;
};

struct listing *source_cache_listing(struct source_cache *source_cache, const char *path,
                                     struct source_proof proof, struct names *names)
{
    struct shelved *file = MAP_INSERT(struct shelved, &source_cache->files, (uintptr_t)path);
    struct listing *copy = must_calloc(1, sizeof(*copy));

    /* The file may have been edited between two processes. */
    if (!file->listing || file->proof.checksum != proof.checksum ||
        file->proof.final_us != proof.final_us) {
        listing_free(file->listing);
        file->proof = proof;
        file->listing = listing_new(&(struct named_file){.path = path}, path, proof, names);
        file->listing->text_sharers = must_calloc(1, sizeof(size_t));
    }
    *copy = *file->listing;
    ++*copy->text_sharers;
    return copy;
}

void source_cache_clear(struct source_cache *source_cache)
{
    MAP_FOR_EACH(struct shelved, file, &source_cache->files)
        listing_free(file->listing);
    map_clear(&source_cache->files);
}
