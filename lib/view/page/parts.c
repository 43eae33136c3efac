#include "view/page/parts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "text/text.h"

#define ESCAPED_BRACKET "\\u003c"

/* Removes the whitespace between JSON tokens to save room, and escapes every '<', so that no user's
 * text can close the <script> element that holds the data. */
static char *made_embeddable(const char *json)
{
    char *result = must_calloc(strlen(json) + 1, strlen(ESCAPED_BRACKET)), *out = result;

    for (bool in_text = false; *json; json++) {
        in_text ^= *json == '"';
        if (*json == '\\')
            *out++ = *json++;
        if (*json == '<')
            out = stpcpy(out, ESCAPED_BRACKET);
        else if (in_text || (*json != ' ' && *json != '\n'))
            *out++ = *json;
    }
    return result;
}

static char *render(const struct page_part *part, const struct page_topic *topic, size_t limit)
{
    char *text = NULL;
    size_t length = 0;
    struct json_writer json = {.out = open_memstream(&text, &length)};

    if (!json.out)
        out_of_memory();
    fprintf(json.out, "\"%s\":", part->key);
    json_begin_object(&json, NULL, JSON_FLAT);
    part->put(&json, topic, limit);
    json_end_object(&json);
    fputc(',', json.out);
    if (fclose(json.out))
        out_of_memory();

    char *embeddable = made_embeddable(text);
    free(text);
    return embeddable;
}

/* Searches for a limit at which the part fills most of the room. Returns NULL if the part does not
 * fit even at its lowest limit. */
static char *render_within(const struct page_part *part, const struct page_topic *topic,
                           size_t room)
{
    char *best = NULL;
    size_t fits = 0, too_high = part->most + 1;

    for (size_t limit = part->most; limit < too_high;) {
        char *text = render(part, topic, limit);
        size_t length = strlen(text);

        free(length <= room ? best : text);
        if (length <= room) {
            best = text;
            fits = limit;
        } else {
            too_high = limit;
        }
        if (best && (strlen(best) > room / 3 * 2 || too_high <= fits + fits / 4 + 1))
            break;
        limit = best ? (fits + too_high) / 2 : limit * room / length * 7 / 8;
        limit = limit > part->least ? limit : part->least;
    }
    return best;
}

char *render_parts(const struct page_part *parts, size_t count, const struct page_topic *topic,
                   size_t room)
{
    char *members = must_calloc(room + 1, 1);
    size_t used = 0, weights = 0;

    for (size_t i = 0; i < count; i++)
        weights += parts[i].weight;
    for (size_t i = 0; i < count; i++) {
        size_t left = room - used, weight = parts[i].weight;
        char *text = render_within(&parts[i], topic, weight ? left * weight / weights : left);

        if (text)
            used = (size_t)(stpcpy(members + used, text) - members);
        weights -= weight;
        free(text);
    }
    if (used)
        members[used - 1] = '\0'; /* the last comma */
    return members;
}

void put_user_text(struct json_writer *json, const char *key, const char *text, size_t most_bytes)
{
    char *shown = text ? text_for_file(text) : NULL;

    if (shown && strlen(shown) > most_bytes) {
        size_t end = most_bytes - strlen("...");

        while ((shown[end] & 0xC0) == 0x80)
            end--;
        memcpy(shown + end, "...", sizeof("..."));
    }
    json_put_text(json, key, shown);
    free(shown);
}

void put_page_site(struct json_writer *json, const char *key, const struct site *site)
{
    const char *library = site->library ? file_name_of(site->library) : NULL;
    bool is_nameless = library && !site->function && !site->file;
    char *address = is_nameless ? must_format("%s+0x%" PRIx64, library, site->offset) : NULL;

    json_begin_array(json, key, JSON_FLAT);
    put_user_text(json, NULL, site->function, NAME_BYTES);
    put_user_text(json, NULL, site->file, LINE_BYTES);
    json_put_number(json, NULL, site->line);
    put_user_text(json, NULL, address ? address : library, NAME_BYTES);
    put_user_text(json, NULL, site->source, NAME_BYTES);
    json_end_array(json);
    free(address);
}

void put_numbers(struct json_writer *json, const char *key, const uint64_t *numbers, size_t count)
{
    json_begin_array(json, key, JSON_FLAT);
    for (size_t i = 0; i < count; i++)
        json_put_number(json, NULL, numbers[i]);
    json_end_array(json);
}

static int largest_first(const void *left, const void *right)
{
    const uint64_t *a = *(const uint64_t *const *)left, *b = *(const uint64_t *const *)right;

    return *a != *b ? (*a < *b ? 1 : -1) : (a > b) - (a < b);
}

void choose_largest(const uint64_t *weights, size_t count, size_t limit, bool *chosen)
{
    const uint64_t **sorted = must_calloc(count + 1, sizeof(uint64_t *));

    for (size_t i = 0; i < count; i++)
        sorted[i] = &weights[i];
    qsort(sorted, count, sizeof(uint64_t *), largest_first);
    for (size_t i = 0; i < count && i < limit; i++)
        chosen[sorted[i] - weights] = true;
    free(sorted);
}
