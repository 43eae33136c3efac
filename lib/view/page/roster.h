/* The processes and spaces that get a place on the page, the most important first. */
#pragma once

#include "query/focus.h"

#define MAX_PAGE_PROCESSES 128
#define MAX_PAGE_SPACES 384

struct roster_entry {
    const struct process_model *process;
    ARRAY(const struct space_model *) spaces;
};

struct roster {
    struct focus focus;
    ARRAY(struct roster_entry) entries; /* the lead's is the first */
};

struct roster roster_of(const struct model *model);
void roster_clear(struct roster *roster);
