#include "text/json_writer.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "text/text.h"

static void write_text(const struct json_writer *json, const char *text)
{
    for (; *text; text++)
        putc_unlocked(*text, json->out);
}

static bool needs_escapes(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            return true;
    }
    return false;
}

/* Writes each invalid byte as \xNN. The usual U+FFFD could give two pools the same key. */
static char *made_valid(const char *text)
{
    char *valid = must_calloc(strlen(text) + 1, strlen("\\xff")), *out = valid;

    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        if (length)
            out = mempcpy(out, text, length);
        else
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    return valid;
}

static void write_string(const struct json_writer *json, const char *text)
{
    if (!needs_escapes(text)) {
        write_text(json, "\"");
        write_text(json, text);
        write_text(json, "\"");
        return;
    }

    char *valid = made_valid(text);
    json_t *string = json_string(valid);
    char *encoded = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    if (!encoded)
        out_of_memory();
    write_text(json, encoded);
    free(encoded);
    json_decref(string);
    free(valid);
}

static void new_line(const struct json_writer *json)
{
    write_text(json, "\n");
    for (unsigned i = 0; i < json->depth; i++)
        write_text(json, "  ");
}

static void begin_value(struct json_writer *json, const char *key)
{
    if (json->after_value)
        write_text(json, json->flat_depth ? ", " : ",");
    if (json->depth && !json->flat_depth)
        new_line(json);
    if (key) {
        write_string(json, key);
        write_text(json, ": ");
    }
    json->after_value = true;
}

static void begin_container(struct json_writer *json, const char *key, const char *bracket,
                            enum json_layout layout)
{
    begin_value(json, key);
    write_text(json, bracket);
    json->depth++;
    json->flat_depth += json->flat_depth || layout == JSON_FLAT;
    json->after_value = false;
}

static void end_container(struct json_writer *json, const char *bracket)
{
    json->depth--;
    if (json->flat_depth)
        json->flat_depth--;
    else if (json->after_value)
        new_line(json);
    write_text(json, bracket);
    json->after_value = true;
    if (!json->depth)
        write_text(json, "\n");
}

void json_begin_object(struct json_writer *json, const char *key, enum json_layout layout)
{
    begin_container(json, key, "{", layout);
}

void json_end_object(struct json_writer *json)
{
    end_container(json, "}");
}

void json_begin_array(struct json_writer *json, const char *key, enum json_layout layout)
{
    begin_container(json, key, "[", layout);
}

void json_end_array(struct json_writer *json)
{
    end_container(json, "]");
}

void json_put_number(struct json_writer *json, const char *key, uint64_t number)
{
    char digits[24] = "", *first = digits + sizeof(digits) - 1;

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    begin_value(json, key);
    write_text(json, first);
}

void json_put_number_or_null(struct json_writer *json, const char *key, bool known, uint64_t number)
{
    if (known)
        json_put_number(json, key, number);
    else
        json_put_null(json, key);
}

void json_put_real(struct json_writer *json, const char *key, double number)
{
    begin_value(json, key);
    fprintf(json->out, "%.9g", number);
}

void json_put_exact(struct json_writer *json, const char *key, double number)
{
    begin_value(json, key);
    fprintf(json->out, "%.17g", number);
}

void json_put_flag(struct json_writer *json, const char *key, bool flag)
{
    begin_value(json, key);
    write_text(json, flag ? "true" : "false");
}

void json_put_null(struct json_writer *json, const char *key)
{
    begin_value(json, key);
    write_text(json, "null");
}

void json_put_text(struct json_writer *json, const char *key, const char *text)
{
    if (!text) {
        json_put_null(json, key);
        return;
    }
    begin_value(json, key);
    write_string(json, text);
}
