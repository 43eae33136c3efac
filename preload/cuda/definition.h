/* Finding CUDA's functions for the hooks' own calls. */
#pragma once

/* Looks for the function in the library that holds the address `sibling`, and then in the driver.
 * Returns NULL if neither has it, and never returns a wrapper. This keeps errno, and takes no lock
 * if memtrace was preloaded. `name` must be a constant string. */
void *definition_for(const char *name, const void *sibling);

#define DEFINITION_BESIDE(name, sibling) ((__typeof__(name) *)definition_for(#name, sibling))
