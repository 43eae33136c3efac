/* memtrace: runs commands under the library. */
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/own_tool.h"
#include "base/version.h"
#include "command.h"

MARK_AS_OWN_TOOL;

char **own_arguments;

static const char help[] =
    "Usage: memtrace run [-o TRACE] [--unpool] -- COMMAND...\n"
    "       memtrace sweep --values A,B,C --space NAME [OPTIONS] -- COMMAND...\n"
    "Trace the memory of a training job.\n"
    "\n"
    "  run         run a command, write its trace and print the summary\n"
    "  sweep       run a command at several values, and predict the largest that fits\n"
    "  -h, --help  print this help; each subcommand has its own\n"
    "  --version   print the version\n"
    "\n"
    "Examples:\n"
    "  memtrace run -- python train.py\n"
    "  memtrace sweep --values 4,8,16 --space torch:cuda:0 -- python train.py --batch {}\n"
    "\n"
    "memtrace-report shows more of a trace.\n";

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} subcommands[] = {
    {"run", run_command},
    {"sweep", sweep_command},
};

/* Otherwise a file of ours would take the number, and our messages. A command still finds it
 * closed. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
}

int main(int argc, char **argv)
{
    tool_name = "memtrace";
    own_arguments = argv;
    fill_closed_streams();
    setlocale(LC_CTYPE, "");
    if (argc < 2) {
        complain("no subcommand given. Try: memtrace run -- COMMAND... (see --help)");
        return STATUS_BAD_USAGE;
    }
    if (strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "--help") == 0)
        return print_help(help);
    if (strcmp(argv[1], "--version") == 0)
        return print_help("memtrace " MEMTRACE_VERSION "\n");
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) == 0)
            return subcommands[i].run(argc - 1, argv + 1);
    }
    complain("unknown subcommand '%s': expected run or sweep (see --help)", argv[1]);
    return STATUS_BAD_USAGE;
}
