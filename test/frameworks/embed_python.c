/* embed_python LIBPYTHON SCRIPT: loads an interpreter late, runs a script, and unloads it. */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *volatile before = malloc(1 << 16);
    void *library = argc > 2 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    int (*run)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;
    int status = run ? run(argc - 1, argv + 1) : 2;

    if (library)
        dlclose(library);
    free(before);

    void *volatile after = malloc(1 << 16);
    free(after);
    return status;
}
