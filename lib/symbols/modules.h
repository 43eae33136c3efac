/* The programs and libraries of a job, and the calls at their addresses. */
#pragma once

#include "model/model.h"

/* Texts belong to the model. */
struct module {
    const char *path, *identity, *library;
    bool is_allocator, is_installed, is_interpreter;
    struct binary *binary; /* NULL until one of its addresses needs a name */
    struct map addresses;
    ARRAY(struct site) calls;
};

/* Set `model`, and leave the rest zero. */
struct modules {
    struct model *model;
    ARRAY(struct module *) list;
    struct names keys; /* in the list's order */
};

/* Valid until the module's next address is looked up. */
struct calls {
    const struct site *items; /* innermost first */
    size_t count;             /* at least 1 */
    size_t in_allocators;     /* of the first ones */
};

/* `identity` may be NULL. */
struct module *module_for(struct modules *modules, const char *path, const char *identity);

struct calls module_calls(struct modules *modules, struct module *module, uint64_t address);

/* Warns of those whose names were needed and could not be had, and frees all. */
void modules_finish(struct modules *modules);
