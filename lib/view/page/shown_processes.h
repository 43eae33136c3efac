/* The processes and spaces that get a place on the page, the most important first. */
#pragma once

#include "query/focus.h"

#define MAX_PAGE_PROCESSES 128
#define MAX_PAGE_SPACES 384

struct shown_process {
    const struct process_model *process;
    ARRAY(const struct space_model *) spaces;
};

struct shown_processes {
    struct focus focus;
    ARRAY(struct shown_process) entries; /* the main process is the first */
};

struct shown_processes shown_processes_of(const struct model *model);
void shown_processes_clear(struct shown_processes *shown);
