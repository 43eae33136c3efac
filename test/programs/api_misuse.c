/* Calls the API out of order and with odd arguments. None of it may harm the program. */
#include <stdio.h>
#include <string.h>

#include <memtrace.h>

int main(void)
{
    static char arena[100], long_name[5000];

    memtrace_step_end();
    memtrace_range_pop();
    memtrace_pool_free("arena", arena);
    memtrace_pool_free("arena", NULL);

    memset(long_name, 'k', sizeof(long_name) - 1);
    memtrace_step_begin(long_name);
    memtrace_range_push(long_name);
    memtrace_range_push(NULL);
    memtrace_pool_alloc("arena", arena, sizeof(arena));
    memtrace_pool_free("arena", arena + 1);
    memtrace_pool_free("other", arena);
    memtrace_step_end();
    memtrace_step_end();

    memtrace_step_begin("last");
    memtrace_pool_alloc("arena", arena + 50, 7);
    memtrace_pool_free("arena", arena + 50);
    memtrace_pool_free("arena", arena + 50);
    printf("%d\n", memtrace_is_recording());
    return 0;
}
