/* Finding the CUDA function that a caller would have reached if the library were not there.
 *
 * No function here returns a definition of ours, or one from an object that was loaded before us:
 * whoever calls us from there has passed it already. All keep errno, record no allocation and
 * leave no error for dlerror(). */
#pragma once

#include <stdbool.h>

/* The definition in the global scope, else the one in the scope of the object that holds `caller`.
 * NULL if neither has one. A NULL caller has no scope of its own. */
void *definition_in_scope(const char *name, const void *caller);

/* The same, and failing that the first in any loaded object, since a tail call hides its caller.
 * Takes no lock once it has found one. `name` must be a constant. */
void *definition_for(const char *name, const void *caller);

/* A function for our own use, from the library that holds `sibling` where there is a choice. */
#define DEFINITION_BESIDE(name, sibling) ((__typeof__(name) *)definition_for(#name, sibling))

/* Whether the address lies in the program or in an earlier preload. */
bool is_loaded_before_us(const void *address);
