/* The user's source files of one job. Each is read once, however many processes ran it. */
#pragma once

#include "base/map.h"
#include "symbols/source_file.h"

/* All zeros is an empty one. */
struct shelf {
    struct map files;
};

/* A listing with no figures yet, which shares its text. The path must be one of the names. */
struct listing *shelf_listing(struct shelf *shelf, const char *path, struct source_proof proof,
                              struct names *names);

void shelf_clear(struct shelf *shelf);
