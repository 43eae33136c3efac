/* Linked with -lmemtrace, unlike the programs that load it. */
#undef MEMTRACE_OPTIONAL
#include <memtrace.h>

void plugin_main(char **words);

void plugin_main(char **words)
{
    memtrace_step_begin("plugin");
    memtrace_pool_alloc("plugin", words, 4321);
}
