/* Writes JSON as it goes. A tree would not fit millions of steps, and jansson's integers are
 * signed while a refused request can be 2^64 - 1 bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Set `out`, and leave the rest zero. Write errors stay in the stream. */
struct json_writer {
    FILE *out;
    unsigned depth;
    unsigned flat_depth; /* how many of the open containers are on one line */
    bool after_value;
};

enum json_layout {
    JSON_LINES, /* a member to a line, unless it lies in a flat container */
    JSON_FLAT,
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
