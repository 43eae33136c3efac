/* Finding the function that a hook stands in front of.
 *
 * A lookup takes the loader's lock and may allocate, so mute the thread and keep the result. None
 * leaves an error for dlerror(). */
#pragma once

typedef void *dlopen_function(const char *path, int flags);
typedef void *dlsym_function(void *handle, const char *name);

/* glibc's own dlsym. Inside the library, the plain name is our hook. */
dlsym_function *real_dlsym(void);

/* The next definition after ours in the global scope, else libc's, or NULL. */
void *next_symbol(const char *name);

/* The first definition in the global scope, or NULL. */
void *first_symbol(const char *name);
