/* Finds the real function behind a hook.
 *
 * A lookup takes the loader's lock and may allocate, so mute the thread and keep the result. These
 * functions leave no error for dlerror(). */
#pragma once

typedef void *dlopen_function(const char *path, int flags);
typedef void *dlsym_function(void *handle, const char *name);

/* glibc's own dlsym. Inside the library, the name dlsym refers to our hook. */
dlsym_function *real_dlsym(void);

/* The next definition after ours in the global scope, else libc's, or NULL. */
void *next_symbol(const char *name);

/* The first definition in the global scope, or NULL. */
void *first_symbol(const char *name);
