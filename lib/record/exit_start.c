#include "record/exit_start.h"

#include <errno.h>
#include <string.h>

#include "base/affixes.h"
#include "record/process_info.h"
#include "record/python/interpreter.h"
#include "spool/system.h"

extern int at_thread_exit(void (*handler)(void *), void *argument,
                          void *module) __asm__("__cxa_thread_atexit_impl");

bool program_is_python;

/* Keeps only the lines about memory, because a record has little room for text. */
static void keep_memory_lines(char *text)
{
    char *out = text;

    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\n");

        length += line[length] != '\0';
        if (starts_with(line, "Vm") || starts_with(line, "Rss") || starts_with(line, "Own")) {
            memmove(out, line, length);
            out += length;
        }
        line += length;
    }
    *out = '\0';
}

__attribute__((noinline)) static void record_exit_start(void)
{
    static _Atomic uint32_t recorded_in;
    static char status[4096];
    uint32_t epoch = atomic_load(&recorder->epoch);

    /* A vfork child's exit is not its parent's. */
    if (!epoch || atomic_load(&recorded_in) == epoch || recorder->writer.pid != sys_getpid() ||
        atomic_exchange(&recorded_in, epoch) == epoch)
        return;

    int saved = errno;
    status[read_own_status(status, sizeof(status) - 1)] = '\0';
    keep_memory_lines(status);
    append_record(SPOOL_EXIT_START, NULL, status);
    errno = saved;
}

static void at_exit_start(void *unused)
{
    (void)unused;
    if (enter_hook()) {
        record_exit_start();
        leave_hook();
    }
}

/* exit() runs the calling thread's thread-local destructors before all exit handlers, also when
 * main() returns. The main thread's run at no other time, so one of them marks the start of the
 * exit. */
__attribute__((constructor)) static void watch_for_exit_start(void)
{
    if (!record_is_on())
        return;

    int saved = errno;
    bool was_muted = record_mute();

    note_earlier_peak();
    program_is_python = starts_with(program_invocation_short_name, "python");
    if (sys_gettid() == sys_getpid())
        at_thread_exit(at_exit_start, NULL, &program_is_python);
    record_unmute(was_muted);
    errno = saved;
}

void ask_python_about_exit(void)
{
    if (atomic_load_explicit(&python.state, memory_order_acquire) == PYTHON_READY &&
        unlikely(python.is_finalizing()))
        record_exit_start();
}
