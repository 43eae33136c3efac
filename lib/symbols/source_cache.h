/* The user's source files of one job. Each is read once, however many processes ran it. */
#pragma once

#include "base/map.h"
#include "symbols/source_file.h"

/* All zeros is an empty one. */
struct source_cache {
    struct map files;
};

/* A listing with no figures yet, which shares its text. The path must be one of the names. */
struct listing *source_cache_listing(struct source_cache *source_cache, const char *path,
                                     struct source_proof proof, struct names *names);

void source_cache_clear(struct source_cache *source_cache);
