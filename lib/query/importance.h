/* Which space matters more than another, and which process. */
#pragma once

#include "model/model.h"

/* A process and one of its spaces. */
struct place {
    const struct process_model *process;
    const struct space_model *space; /* NULL if it has none */
};

struct space_order {
    const struct space_model **items;
    size_t count, capacity;
};

/* The most important first. The caller frees the items. */
struct space_order spaces_by_importance(const struct process_model *process);

/* Positive if `a` matters more. */
int compare_places(struct place a, struct place b);

bool holds_device_memory(const struct space_model *space);

enum steps_weight {
    STEPS_ARE_ABSENT,
    STEPS_ARE_GUESSED, /* any loop can look like them, such as one that polls */
    STEPS_ARE_SURE,
};

enum steps_weight steps_weight(const struct process_model *process);

/* The model must hold a process. */
const struct process_model *lead_of(const struct model *model);

/* The process with the space that matters most in it. */
struct place main_place(const struct process_model *process);

/* The process with the highest peak in this space, or all zeros if none has the space. */
struct place fullest_in(const struct model *model, const char *name);

/* Positive if `a` is the better lead. */
int compare_as_leads(const struct process_model *a, const struct process_model *b);
