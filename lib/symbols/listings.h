/* Builds listings of source files, and finds which of a run's files is the one that --lines names.
 * The file may have been moved or copied since the run. */
#pragma once

#include "symbols/source_file.h"

/* How well a file of the run matches the one that the user named, from worst to best. */
enum file_match {
    MATCH_NONE,
    MATCH_NAME,
    MATCH_PATH_END, /* the user gave only the end of a path, and that end matches */
    MATCH_CONTENT,
    MATCH_PATH,
};

struct named_file {
    const char *path; /* as it was given */
    char *real_path;  /* or NULL if there is no such file */
    struct source_file source;
};

struct named_file named_file_open(const char *path);
void named_file_clear(struct named_file *named);

enum file_match file_match_of(const struct named_file *named, const char *recorded_path,
                              struct source_evidence evidence);

/* Returns a listing that has the file's text, but no figures yet. */
struct listing *listing_new(const struct named_file *named, const char *recorded_path,
                            struct source_evidence evidence, struct names *names);

/* The user's source files of one job. Each is read once, however many processes ran it. A zeroed
 * struct is an empty cache. */
struct source_cache {
    struct map files;
};

/* Returns a listing without figures, which shares its text with the cache. `path` must be a string
 * of `names`, since it is looked up by its address. */
struct listing *source_cache_listing(struct source_cache *source_cache, const char *path,
                                     struct source_evidence evidence, struct names *names);

void source_cache_clear(struct source_cache *source_cache);
