#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/quantity.h"
#include "base/version.h"
#include "complain.h"

static const char help[] =
    "Usage: memtrace-report [OPTIONS] TRACE...\n"
    "Show the peak, temporary and persistent memory of a run that libmemtrace.so recorded.\n"
    "A TRACE is a file or a folder of them. With no option, print a one-screen summary of each.\n"
    "\n"
    "  --json           print every figure of one trace as JSON\n"
    "  --space NAME     show only this space, such as host, cuda:0 or pool:NAME\n"
    "  --pid PID        show only this process\n"
    "  --rank R         show only the processes of this rank\n"
    "  --min-size SIZE  analyse as if smaller blocks had never been made (4096, 64K, 1.5MiB)\n"
    "  --steps A        count only the blocks made in step A; steps are numbered from 0\n"
    "  --steps A:B      the same for steps A to B-1; either number may be left out\n"
    "  --clock gpu      show steps and device memory as the GPU reached them, not as the host\n"
    "                   issued them (--clock host); needs a run with MEMTRACE_GPU_TIME=1\n"
    "  -h, --help       print this help\n"
    "  --version        print the version\n"
    "\n"
    "--space, --pid and --rank may be repeated.\n"
    "\n"
    "A block is persistent if it was live at the begin of two steps or more, temporary if it was\n"
    "freed before that, and undecided if the trace ended first.\n"
    "\n"
    "Exit status: 0 done, also for a partly readable trace; 1 no usable trace; 2 bad usage.\n"
    "\n"
    "Example:\n"
    "  LD_PRELOAD=libmemtrace.so python train.py\n"
    "  memtrace-report trace.zst\n";

enum option_code {
    OPTION_HELP = 'h',
    OPTION_JSON = 256,
    OPTION_SPACE,
    OPTION_PID,
    OPTION_RANK,
    OPTION_MIN_SIZE,
    OPTION_STEPS,
    OPTION_CLOCK,
    OPTION_STEP_AT,
    OPTION_BY,
    OPTION_LINES,
    OPTION_VERSION,
};

static const struct option table[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"space", required_argument, NULL, OPTION_SPACE},
    {"pid", required_argument, NULL, OPTION_PID},
    {"rank", required_argument, NULL, OPTION_RANK},
    {"min-size", required_argument, NULL, OPTION_MIN_SIZE},
    {"steps", required_argument, NULL, OPTION_STEPS},
    {"clock", required_argument, NULL, OPTION_CLOCK},
    {"step-at", required_argument, NULL, OPTION_STEP_AT},
    {"by", required_argument, NULL, OPTION_BY},
    {"lines", required_argument, NULL, OPTION_LINES},
    {"help", no_argument, NULL, OPTION_HELP},
    {"version", no_argument, NULL, OPTION_VERSION},
    {0},
};

static const char *name_of(int code)
{
    const struct option *option = table;

    while (option->name && option->val != code)
        option++;
    return option->name;
}

/* These return NULL, or what is wrong with the value. */
static const char *parse_steps(const char *text, struct scope *scope)
{
    char *first = must_strdup(text), *end = strchr(first, ':');
    bool valid;

    scope->some_steps = true;
    scope->first_step = 0;
    scope->end_step = UINT64_MAX;
    if (end) {
        *end++ = '\0';
        valid = (*first || *end) && (!*first || parse_count(first, &scope->first_step)) &&
                (!*end || parse_count(end, &scope->end_step));
    } else {
        valid = parse_count(first, &scope->first_step);
        scope->end_step = scope->first_step + 1;
    }
    free(first);
    if (!valid || scope->first_step == UINT64_MAX)
        return "expected a step such as 5, or a range such as 5:10";
    if (scope->end_step <= scope->first_step)
        return "the range is empty: A:B means steps A to B-1";
    return NULL;
}

static const char *parse_grouping(const char *text, struct options *options)
{
    static const char *const names[GROUPING_COUNT] = {
        [BY_LINE] = "line",   [BY_FUNCTION] = "function", [BY_LIBRARY] = "library",
        [BY_OPERATOR] = "op", [BY_RANGE] = "range",
    };

    for (enum grouping by = BY_LINE; by < GROUPING_COUNT; by++) {
        if (strcmp(text, names[by]) == 0) {
            options->by = by;
            options->request.wants_groups = true;
            return NULL;
        }
    }
    return "expected line, function, library, op or range";
}

static const char *parse_value(struct options *options, int code, const char *value)
{
    uint64_t number;

    switch (code) {
    case OPTION_SPACE:
        ARRAY_PUSH(options->selection.spaces, value);
        return *value ? NULL : "expected a name such as host or cuda:0";
    case OPTION_PID:
        if (!parse_count(value, &number))
            return "expected a process id";
        ARRAY_PUSH(options->selection.pids, number);
        return NULL;
    case OPTION_RANK:
        if (!parse_count(value, &number))
            return "expected a whole number from 0";
        ARRAY_PUSH(options->selection.ranks, number);
        return NULL;
    case OPTION_MIN_SIZE:
        return parse_size(value, &options->request.scope.min_size)
                   ? NULL
                   : "expected a size such as 4096, 64K or 1.5MiB";
    case OPTION_STEP_AT:
        options->request.step_at = value;
        return *value ? NULL : "expected the name of a range or a function";
    case OPTION_BY:
        return parse_grouping(value, options);
    case OPTION_LINES:
        options->request.lines_of = value;
        return *value ? NULL : "expected a source file";
    case OPTION_CLOCK:
        options->request.gpu_clock = strcmp(value, "gpu") == 0;
        return options->request.gpu_clock || strcmp(value, "host") == 0 ? NULL
                                                                        : "expected host or gpu";
    default:
        return parse_steps(value, &options->request.scope);
    }
}

/* getopt's own messages would print the argument unescaped. */
static void complain_of_option(int code, const char *argument)
{
    if (code == ':')
        complain("--%s needs a value", name_of(optopt));
    else if (optopt && name_of(optopt))
        complain("--%s takes no value", name_of(optopt));
    else if (optopt)
        complain("unknown option -%c (see --help)", optopt);
    else
        complain("unknown option %s (see --help)", argument);
}

bool options_parse(struct options *options, int argc, char **argv, enum exit_status *status)
{
    *options = (struct options){0};
    *status = STATUS_BAD_USAGE;
    for (int code; (code = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (code == OPTION_HELP || code == OPTION_VERSION) {
            fputs(code == OPTION_HELP ? help : "memtrace-report " MEMTRACE_VERSION "\n", stdout);
            *status = STATUS_DONE;
            return false;
        }
        if (code == '?' || code == ':') {
            complain_of_option(code, argv[optind - 1]);
            return false;
        }
        if (code == OPTION_JSON) {
            options->json = true;
            continue;
        }
        const char *problem = parse_value(options, code, optarg);
        if (problem) {
            complain("bad value '%s' for --%s: %s", optarg, name_of(code), problem);
            return false;
        }
    }
    if (optind >= argc) {
        complain("no trace given. Usage: memtrace-report [OPTIONS] TRACE... (see --help)");
        return false;
    }
    options->traces = argv + optind;
    options->trace_count = (size_t)(argc - optind);
    return true;
}

void options_clear(struct options *options)
{
    free(options->selection.spaces.items);
    free(options->selection.pids.items);
    free(options->selection.ranks.items);
}
