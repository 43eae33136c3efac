/* Putting the wrappers in the place of the functions that they stand for. These need the loader's
 * lock. */
#pragma once

#include "objects.h"

/* Makes the loader give this function for the symbol. False if the system forbids that. */
bool redirect_symbol(const struct object *object, const ElfW(Sym) * symbol, const void *function);

/* For the objects that the table has just gained. Those that are bound to `init_hook` call it
 * before their constructors. `init` lies in the object whose _init is making that call now, or is
 * NULL. */
void redirect_new_definitions(const void *init_hook, const void *init);
