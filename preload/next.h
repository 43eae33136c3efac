/* Finding the function that a hook stands in front of. */
#pragma once

/* glibc's own dlsym. Inside the library, the plain name is our hook. */
typedef void *dlsym_function(void *handle, const char *name);
dlsym_function *real_dlsym(void);

/* The next definition after ours in the global scope, or NULL. */
void *next_symbol(const char *name);

/* The same, and failing that the definition that the object holding `caller` would have bound to
 * in its own scope, as an RTLD_LOCAL extension does. Never one of our own.
 *
 * Both take the loader's lock, so keep what they return. Neither leaves an error for dlerror(). */
void *next_symbol_for(const char *name, const void *caller);
