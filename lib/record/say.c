#include "record/say.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "spool/system.h"

#define PREFIX "memtrace: "
#define LINE_SIZE 1024

static struct stat first_stderr;
static bool had_stderr;

void say_note_stderr(void)
{
    had_stderr = sys_fstat(STDERR_FILENO, &first_stderr);
}

/* A program that closes stderr gets its number for the next file or socket that it opens. */
static bool stderr_takes_messages(void)
{
    struct stat now;

    return had_stderr && sys_fstat(STDERR_FILENO, &now) &&
           (is_same_file(&now, &first_stderr) || S_ISFIFO(now.st_mode) || isatty(STDERR_FILENO));
}

static uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

static void write_without_signals(const char *line, size_t length)
{
    uint64_t mask = sys_block_signals(signal_bit(SIGPIPE) | signal_bit(SIGXFSZ)), pending = 0;

    sys_call(SYS_rt_sigpending, &pending, sizeof(pending));
    if (sys_call(SYS_write, STDERR_FILENO, line, length) < 0 &&
        (errno == EPIPE || errno == EFBIG)) {
        uint64_t raised = signal_bit(errno == EPIPE ? SIGPIPE : SIGXFSZ) & ~pending;
        sys_call(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof(raised));
    }
    sys_restore_signals(mask);
}

void say(const char *format, ...)
{
    char line[LINE_SIZE] = PREFIX;
    va_list arguments;

    if (!stderr_takes_messages())
        return;
    va_start(arguments, format);
    vsnprintf(line + strlen(PREFIX), sizeof(line) - strlen(PREFIX), format, arguments);
    va_end(arguments);

    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)line[i], next = (unsigned char)line[i + 1];
        if (byte < ' ' || byte == 0x7F)
            line[i] = '?';
        else if (byte == 0xC2 && next >= 0x80 && next < 0xA0) /* the C1 controls, in UTF-8 */
            line[i] = line[i + 1] = '?';
    }
    line[length] = '\n';
    write_without_signals(line, length + 1);
}

const char *describe_errno(int error)
{
    const char *description = strerrordesc_np(error);

    if (error == EFILTERED)
        return "a seccomp filter forbids it";
    return description ? description : "unknown error";
}
