/* Makes every call of the API. It is strict C99 and also C++, and is built in many ways. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <memtrace.h>

static void *volatile block;

int main(void)
{
    static char arena[300];
    char kind[] = "eval", pool[] = "arena";
    void (*end_step)(void) = memtrace_step_end;

    errno = EDOM;
    memtrace_pool_alloc(pool, arena, 100);

    memtrace_step_begin(NULL);
    memtrace_range_push("outer");
    memtrace_range_push("inner");
    memtrace_pool_alloc(pool, arena + 100, 200);
    memtrace_pool_alloc(pool, NULL, 5000);
    memtrace_pool_free(pool, arena + 100);
    memtrace_range_pop();
    memtrace_range_pop();

    /* Strings are copied, and a pool is known by its name's text, not its address. */
    memtrace_step_begin(kind);
    memset(kind, 'x', strlen(kind));
    memset(pool, 'x', strlen(pool));
    memtrace_pool_free("arena", arena);
    int recording = memtrace_is_recording();
    int errno_kept = errno == EDOM;

    block = malloc(1234);
    free(block);
    end_step();

    printf("recording=%d errno_kept=%d\n", recording, errno_kept);
    return 0;
}
