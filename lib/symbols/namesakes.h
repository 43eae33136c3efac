/* Finds, among the files of a run, the one that --lines names. It may have moved since. */
#pragma once

#include "symbols/source_file.h"

/* How surely a file of the run is the one that was named. */
enum likeness {
    LIKE_NOTHING,
    LIKE_IN_NAME,
    LIKE_IN_ENDING, /* of its path, which is all that was given */
    LIKE_IN_CONTENT,
    LIKE_IN_PLACE,
};

struct named_file {
    const char *path; /* as it was given */
    char *real_path;  /* or NULL if there is no such file */
    struct source_file source;
};

struct named_file named_file_open(const char *path);
void named_file_clear(struct named_file *named);

enum likeness likeness_of(const struct named_file *named, const char *recorded_path,
                          struct source_proof proof);

/* A listing with its text, and no figures yet. */
struct listing *listing_new(const struct named_file *named, const char *recorded_path,
                            struct source_proof proof, struct names *names);
