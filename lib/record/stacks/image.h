/* A private copy of a shared library, mapped without the dynamic loader.
 *
 * dlopen() cannot be called from a hook, since it takes the loader's lock. It would also give the
 * program our copy of the library, and of all that it needs, in place of the program's own. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct image {
    char *base;
    size_t size;
    const ElfW(Dyn) * dynamic;
};

/* Binds each import to what `import` returns. It loads no dependency, runs no constructor, and
 * gives the library no thread-local storage. It refuses relocations of any but the plain kinds.
 * This sets errno. */
bool image_map(struct image *image, const char *path, void *(*import)(const char *name));
void image_unmap(struct image *image);

/* NULL if the library exports no such symbol. */
void *image_symbol(const struct image *image, const char *name);
