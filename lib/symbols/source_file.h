/* Splits a source file into lines, and tells whether it is the file that ran. Sources are taken
 * to be UTF-8, and the views escape any byte that is not. */
#pragma once

#include "model/sites.h"

struct source_file {
    const char *problem; /* why it could not be read, or NULL */
    char *content;       /* with secrets masked; the lines lie in it */
    ARRAY(const char *) lines;
    uint64_t checksum;
    uint64_t written_us, touched_us; /* the last change to its content, and to anything of it */
};

/* What the trace or a binary tells of a source file. Either may be 0 for unknown. */
struct source_proof {
    uint64_t checksum;
    uint64_t final_us; /* it was not written after this time of day */
};

/* Never waits for a pipe or a device, and refuses a huge file. */
struct source_file source_read(const char *path);
void source_clear(struct source_file *file);

enum source_state source_judge(const struct source_file *file, struct source_proof proof);

/* The caller frees the result. */
char *with_tabs_expanded(const char *line);
