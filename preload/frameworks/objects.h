/* Questions about the loaded objects. They take one of the loader's locks, so they are not for
 * hot paths. None allocates or changes errno. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Valid for as long as the object stays loaded. */
struct object {
    const char *path; /* empty for the program */
    uintptr_t base, start, end;
    const ElfW(Dyn) * dynamic;
};

/* True in a forked child, which may have inherited the lock on the list from a thread that it does
 * not have. The questions below then do without that lock. */
bool list_may_stay_locked(void);

bool object_holding(const void *address, struct object *found);

/* The first whose file name starts with `prefix`. */
bool object_named(const char *prefix, struct object *found);

/* The object at this place in the order of loading. */
bool object_numbered(size_t index, struct object *found);

/* Whether the object leaves it to the loader to find this symbol. Only then can a hook get its
 * calls, also where the object defines the symbol itself. */
bool object_binds(const struct object *object, const char *symbol);

/* Passes on each function that the object exports, except the weak ones, such as templates. */
void object_list_functions(const struct object *object,
                           void (*take)(const char *symbol, uintptr_t start, size_t size));
