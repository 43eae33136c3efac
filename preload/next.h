/* Finding the function that a hook stands in front of.
 *
 * A lookup takes the loader's lock and may allocate, so mute the thread and keep the result. None
 * leaves an error for dlerror(). */
#pragma once

#include <stdbool.h>

/* glibc's own dlsym. Inside the library, the plain name is our hook. */
typedef void *dlsym_function(void *handle, const char *name);
dlsym_function *real_dlsym(void);

/* The next definition after ours in the global scope, else libc's, or NULL. */
void *next_symbol(const char *name);

/* The definition that comes before ours in the global scope, or NULL. */
void *earlier_symbol(const char *name);

bool share_an_object(const void *a, const void *b);

/* The definition that a loaded object finds in its own scope, as an RTLD_LOCAL extension does, or
 * NULL. Never one of our own. */
void *symbol_in_scope_of(const char *object, const char *name);
