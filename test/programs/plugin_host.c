/* A C program that loads a plugin into a local scope: plugin_host [deepbind] PLUGIN WORD... */
#include <dlfcn.h>

#include "own_ledger.h"

/* For a plugin whose own calls of malloc are bound elsewhere. */
void *host_malloc(size_t size);
void host_free(void *block);

void *host_malloc(size_t size)
{
    void *volatile block = malloc(size);
    return block;
}

void host_free(void *block)
{
    free(block);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);

    int deep = strcmp(argv[1], "deepbind") == 0;
    void *plugin = dlopen(argv[1 + deep], RTLD_NOW | RTLD_LOCAL | (deep ? RTLD_DEEPBIND : 0));
    if (!plugin)
        dprintf(STDOUT_FILENO, "%s\n", dlerror());
    REQUIRE(plugin);

    void (*plugin_main)(char **) = dlsym(plugin, "plugin_main");
    REQUIRE(plugin_main);
    plugin_main(argv + 2 + deep);
    return dlclose(plugin);
}
