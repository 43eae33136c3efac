/* A private copy of a shared library, mapped without the dynamic loader.
 *
 * A hook cannot call dlopen(), which takes the loader's lock. dlopen() would also make the program
 * use our copy of the library, and of its dependencies, in place of its own. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct image {
    char *base;
    size_t size;
    const ElfW(Dyn) * dynamic;
};

/* Binds each imported symbol to what `import` returns. It loads no dependency, runs no constructor,
 * and gives the library no thread-local storage. It fails for a library with any but the common
 * kinds of relocation. This sets errno. */
bool image_map(struct image *image, const char *path, void *(*import)(const char *name));
void image_unmap(struct image *image);

/* NULL if the library exports no such symbol. */
void *image_symbol(const struct image *image, const char *name);
