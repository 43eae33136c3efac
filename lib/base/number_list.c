#include "base/number_list.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_RANGE 48

static void write_open_range(struct number_list *list)
{
    char *end = list->text + list->length;
    const char *comma = list->length ? ", " : "";

    if (list->first == list->last)
        snprintf(end, LONGEST_RANGE, "%s%" PRIu64, comma, list->first);
    else
        snprintf(end, LONGEST_RANGE, "%s%" PRIu64 "-%" PRIu64, comma, list->first, list->last);

    size_t length = strlen(list->text);
    if (list->length &&
        (length > list->most_columns || length + LONGEST_RANGE > sizeof(list->text))) {
        snprintf(end, LONGEST_RANGE, ", ...");
        list->is_cut = true;
    }
}

void number_list_add_range(struct number_list *list, uint64_t first, uint64_t last)
{
    if (list->count && first <= list->last)
        return;
    if (!list->count || first > list->last + 1) {
        list->length = strlen(list->text);
        list->first = first;
    }
    list->last = last;
    list->count += last - first + 1;
    if (!list->is_cut)
        write_open_range(list);
}

void number_list_add(struct number_list *list, uint64_t number)
{
    number_list_add_range(list, number, number);
}
