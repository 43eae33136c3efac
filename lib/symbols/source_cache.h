/* The user's source files of one job. Each is read once, however many processes ran it. */
#pragma once

#include "base/map.h"
#include "symbols/source_file.h"

/* The user's source files of one job. Each is read once, however many processes ran it. A zeroed
 * struct is an empty cache. */
struct source_cache {
    struct map files;
};

/* Returns a listing without figures, which shares its text with the cache. `path` must be a string
 * of `names`, since it is looked up by its address. */
struct listing *source_cache_listing(struct source_cache *source_cache, const char *path,
                                     struct source_proof proof, struct names *names);

void source_cache_clear(struct source_cache *source_cache);
