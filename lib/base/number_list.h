/* Writes rising numbers as ranges: "0-3, 7, 9-10". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set `most_columns`, and leave the rest zero. A list that would be wider ends with "...". */
struct number_list {
    size_t most_columns;
    uint64_t count;
    uint64_t first, last; /* the last range, which the next number may extend */
    size_t length;        /* of the text before that range */
    bool is_cut;
    char text[256];
};

/* A number that is not above the last one is ignored. */
void number_list_add(struct number_list *list, uint64_t number);
void number_list_add_range(struct number_list *list, uint64_t first, uint64_t last);

static inline const char *number_list_text(const struct number_list *list)
{
    return list->text;
}
