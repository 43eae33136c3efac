/* The page's data is JSON in parts, each of which can be told in more or less detail. Long lists
 * hold arrays, not objects, to save room; the script that reads one names its members. */
#pragma once

#include "text/json_writer.h"
#include "view/page/shown_processes.h"

/* Longer texts are cut. */
#define WORD_BYTES 48
#define NAME_BYTES 160
#define LINE_BYTES 400
#define SENTENCE_BYTES 2000

/* What a part is about. The last two are NULL for the run, and the last for a process. */
struct page_topic {
    const struct model *model;
    const struct shown_processes *shown;
    const char *name;
    bool full_source; /* also the lines that made no block */
    const struct process_model *process;
    const struct space_model *space;
};

/* Adds members to the open object, with about `limit` items in each list. */
typedef void put_part(struct json_writer *json, const struct page_topic *topic, size_t limit);

struct page_part {
    const char *key;
    put_part *put;
    size_t least, most; /* limits */
    unsigned weight;    /* its share of the room that is left; with 0 it may take all */
};

/* An object's members, without braces, in at most `room` bytes that hold no '<'. Each part gets a
 * high limit that fits, or is left out, and passes on the room that it does not use. The caller
 * frees the text. */
char *render_parts(const struct page_part *parts, size_t count, const struct page_topic *topic,
                   size_t room);

/* For a user's text, which may be NULL: makes what is invisible visible, and cuts it. */
void put_user_text(struct json_writer *json, const char *key, const char *text, size_t most_bytes);

/* [function, file, line, library, source] */
void put_page_site(struct json_writer *json, const char *key, const struct site *site);

void put_numbers(struct json_writer *json, const char *key, const uint64_t *numbers, size_t count);

/* Sets the flags of the `limit` largest weights; of equal ones, the earlier. */
void choose_largest(const uint64_t *weights, size_t count, size_t limit, bool *chosen);

/* Of the run. */
put_part put_page_run, put_page_warnings, put_page_findings;
/* Of a process. */
put_part put_page_process, put_page_resident;
/* Of a space. */
put_part put_page_figures, put_page_device, put_page_curves;
put_part put_page_failures, put_page_steps, put_page_details, put_page_timeline;
put_part put_page_tables, put_page_calls, put_page_source;
