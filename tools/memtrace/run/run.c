/* memtrace run */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../command.h"
#include "base/output_file.h"
#include "child.h"
#include "preload.h"
#include "program.h"
#include "receipts.h"
#include "spool/content.h"

static const char help[] =
    "Usage: memtrace run [-o TRACE] [--unpool] -- COMMAND...\n"
    "Run a command under libmemtrace.so, print the summary of its trace on standard error, and\n"
    "exit as the command did.\n"
    "\n"
    "  -o, --output TRACE  where to write (default: trace.zst); %h is the host, %p the pid and\n"
    "                      %r the rank\n"
    "  --unpool            turn off the GPU memory pools of PyTorch, TensorFlow and JAX, so that\n"
    "                      each tensor is a block of cuda:N; the program runs more slowly\n"
    "  -h, --help          print this help\n"
    "\n"
    "Exit status: the command's; 2 bad usage; 125 the library is missing; 126 the command cannot\n"
    "be run; 127 it was not found.\n"
    "\n"
    "Examples:\n"
    "  memtrace run -- python train.py\n"
    "  mpirun -n 4 memtrace run -o traces/ -- python train.py\n";

enum option_code {
    OPTION_HELP = 'h',
    OPTION_OUTPUT = 'o',
    OPTION_UNPOOL = 256,
};

static const struct option table[] = {
    {"output", required_argument, NULL, OPTION_OUTPUT},
    {"unpool", no_argument, NULL, OPTION_UNPOOL},
    {"help", no_argument, NULL, OPTION_HELP},
    {0},
};

static bool set_output(const char *pattern)
{
    const char *stray = strchr(pattern, '%');

    while (stray && stray[1] && strchr("hpr%", stray[1]))
        stray = strchr(stray + 2, '%');

    bool valid = *pattern && !stray;
    if (valid)
        setenv("MEMTRACE_OUTPUT", pattern, 1);
    else
        complain("bad value '%s' for -o: expected a path with only %%h, %%p, %%r or %%%%", pattern);
    return valid;
}

/* The library would leave the file alone too, but then the trace would get another name. */
static bool output_is_free(const char *pattern)
{
    struct stat status;

    if (strchr(pattern, '%') || stat(pattern, &status) != 0 || !S_ISREG(status.st_mode) ||
        !is_users_file(pattern, content_of(AT_FDCWD, pattern)))
        return true;
    complain("%s exists and is not a trace. Choose another name for the trace, or move that file.",
             pattern);
    return false;
}

/* If this fails, the library says why, and the command runs all the same. */
static void make_output_folder(const char *pattern)
{
    if (pattern[strlen(pattern) - 1] == '/' && !strchr(pattern, '%'))
        free(output_make_folder(pattern));
}

/* The report is a process of its own, so that nothing in it can change how we end. */
static void print_summary_of(int receipts, bool has_warned)
{
    struct paths words = {0};

    ARRAY_PUSH(words.list, path_in_tree("bin/memtrace-report"));
    ARRAY_PUSH(words.list, must_strdup("--"));

    bool has_job = receipts_collect(receipts, &words);
    bool has_trace = words.list.count > 2;
    ARRAY_PUSH(words.list, NULL);
    unsetenv("LD_PRELOAD");
    if (!has_job && !has_warned)
        complain("the command wrote no trace, so there is no summary");
    else if (has_trace && !is_switched_on("MEMTRACE_QUIET"))
        run_child(words.list.items, true);
    for (size_t i = 0; i < words.list.count; i++)
        free(words.list.items[i]);
    free(words.list.items);
}

static int trace_command(char **command, bool unpool)
{
    if (!set_up_preload(unpool))
        return STATUS_CANNOT_SET_UP;

    bool records = !is_switched_on("MEMTRACE_DISABLE");
    bool has_warned = records && warn_if_untraceable(command[0]);
    int receipts = records ? receipts_open() : -1;
    if (records && receipts < 0)
        complain("there will be no summary: cannot follow the trace's name: %s", strerror(errno));

    struct ending ending = run_child(command, false);
    signal(SIGPIPE, SIG_IGN); /* nobody may be reading our messages any more */
    if (ending.started && receipts >= 0) {
        receipts_tell_outcome(receipts, ending.pid, ending.status);
        print_summary_of(receipts, has_warned);
    }
    return end_like(ending.status);
}

int run_command(int argc, char **argv)
{
    const char *output = NULL;
    bool unpool = false;

    for (int code; (code = getopt_long(argc, argv, "+:ho:", table, NULL)) != -1;) {
        if (code == OPTION_HELP)
            return print_help(help);
        if (code == '?' || code == ':') {
            complain_of_option(code, table, argv);
            return STATUS_BAD_USAGE;
        }
        if (code == OPTION_OUTPUT && !set_output(optarg))
            return STATUS_BAD_USAGE;
        output = code == OPTION_OUTPUT ? optarg : output;
        unpool |= code == OPTION_UNPOOL;
    }

    const char *named = getenv("MEMTRACE_OUTPUT");
    if (optind < argc && named && !is_switched_on("MEMTRACE_DISABLE") && !output_is_free(named))
        return STATUS_BAD_USAGE;
    if (optind < argc && output)
        make_output_folder(output);
    if (optind < argc)
        return trace_command(argv + optind, unpool);
    complain("no command given. Usage: memtrace run [-o TRACE] [--unpool] -- COMMAND...");
    return STATUS_BAD_USAGE;
}
