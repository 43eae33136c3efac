/* Writes JSON straight to a stream. Building a jansson tree would not do: millions of steps would
 * not fit in memory, and its integers are signed, while a failed allocation can be of 2^64 - 1
 * bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Set `out`, and leave the rest zero. The caller checks the stream for write errors. */
struct json_writer {
    FILE *out;
    unsigned depth;
    unsigned flat_depth; /* how many of the open containers are on one line */
    bool after_value;
};

enum json_layout {
    JSON_LINES, /* each member on its own line, unless an outer container is flat */
    JSON_FLAT,  /* all on one line */
};

/* Each key is NULL for a member of an array, and for the outermost value. A byte that is not UTF-8,
 * in a key or a text, becomes the four characters \xNN. */
void json_begin_object(struct json_writer *json, const char *key, enum json_layout layout);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key, enum json_layout layout);
void json_end_array(struct json_writer *json);

void json_put_number(struct json_writer *json, const char *key, uint64_t number);
void json_put_number_or_null(struct json_writer *json, const char *key, bool known,
                             uint64_t number);
void json_put_real(struct json_writer *json, const char *key, double number);  /* a finite one */
void json_put_exact(struct json_writer *json, const char *key, double number); /* with all digits */
void json_put_flag(struct json_writer *json, const char *key, bool flag);
void json_put_null(struct json_writer *json, const char *key);

/* A NULL text is null. */
void json_put_text(struct json_writer *json, const char *key, const char *text);
