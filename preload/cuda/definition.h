/* Finding CUDA's functions for the hooks' own calls. */
#pragma once

/* The function of the library that holds `sibling`, else the driver's, or NULL.
 * It is never a wrapper. This keeps errno, and in a preload it takes no lock. `name` must be a
 * constant. */
void *definition_for(const char *name, const void *sibling);

#define DEFINITION_BESIDE(name, sibling) ((__typeof__(name) *)definition_for(#name, sibling))
