/* Ranks spaces and processes by how much they matter to the user. The main process is the one that
 * a report describes first, and usually the one that trains. */
#pragma once

#include "model/model.h"

/* A process and one of its spaces. */
struct process_space {
    const struct process_model *process;
    const struct space_model *space; /* NULL if the process has no spaces */
};

struct space_order {
    const struct space_model **items;
    size_t count, capacity;
};

/* Lists the process's spaces, the most important first. The caller frees `items`. */
struct space_order spaces_by_importance(const struct process_model *process);

/* Positive if `a` matters more. */
int compare_importance(struct process_space a, struct process_space b);

bool holds_device_memory(const struct space_model *space);

/* How strongly a process's steps suggest that it trains. */
enum steps_weight {
    STEPS_ARE_ABSENT,
    /* They were detected, and any loop can look like steps, even one that polls. */
    STEPS_ARE_GUESSED,
    STEPS_ARE_SURE,
};

enum steps_weight steps_weight(const struct process_model *process);

/* Returns the main process. The model must have at least one process. */
const struct process_model *main_process_of(const struct model *model);

/* Returns the process together with its most important space. */
struct process_space main_space_of(const struct process_model *process);

/* Returns the process with the highest peak in this space, or zeros if none has the space. */
struct process_space fullest_in(const struct model *model, const char *name);

/* Positive if `a` is the better choice for the main process. */
int compare_as_main(const struct process_model *a, const struct process_model *b);
