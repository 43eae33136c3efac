#include "options.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/output_file.h"
#include "base/version.h"
#include "outputs.h"
#include "text/complain.h"

#define FIRST_CODE 256 /* getopt's for the first row, past those of the letters */
#define HELP_COLUMN 20

static const char help_head[] =
    "Usage: memtrace-report [OPTIONS] TRACE...\n"
    "Show the peak, temporary and persistent memory of a run that libmemtrace.so recorded.\n"
    "A TRACE is a file or a folder of them; the traces of one launch are merged into one run.\n"
    "With no option, print a one-screen summary of each run.\n"
    "\n";

static const char help_foot[] =
    "\n"
    "--space, --pid, --rank, --format and --name may be repeated.\n"
    "\n"
    "A block is persistent if it was live at the begin of two steps or more, temporary if it was\n"
    "freed before that, and undecided if the trace ended first.\n"
    "\n"
    "Exit status: 0 done, also for a partly readable trace; 1 no usable trace; 2 bad usage;\n"
    "3 a peak is above its --max-peak; 4 the trace does not prove that it was not.\n"
    "\n"
    "Example:\n"
    "  LD_PRELOAD=libmemtrace.so python train.py\n"
    "  memtrace-report trace.zst\n";

static void print_row(const struct option_row *row)
{
    int column = row->letter ? printf("  -%c, ", row->letter) : printf("  ");

    column += printf("--%s%s%s", row->name, row->value ? " " : "", row->value ? row->value : "");
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    for (const char *line = row->help; *line; column = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - column, "", length, line);
        line += length + (line[length] == '\n');
    }
}

static void print_help(void)
{
    fputs(help_head, stdout);
    for (size_t i = 0; option_at(i); i++)
        print_row(option_at(i));
    fputs(help_foot, stdout);
}

static int code_at(size_t index)
{
    return option_at(index)->letter ? option_at(index)->letter : FIRST_CODE + (int)index;
}

static const struct option_row *row_of(int code)
{
    for (size_t i = 0; option_at(i); i++) {
        if (code_at(i) == code)
            return option_at(i);
    }
    return NULL;
}

/* The table as getopt takes it. */
struct syntax {
    ARRAY(struct option) words;
    char letters[2 * UCHAR_MAX];
};

static struct syntax syntax_of_table(void)
{
    struct syntax syntax = {.letters = ":"};
    char *letter = syntax.letters + 1;

    for (size_t i = 0; option_at(i); i++) {
        const struct option_row *row = option_at(i);
        int value = row->value ? required_argument : no_argument;
        ARRAY_PUSH(syntax.words, (struct option){row->name, value, NULL, code_at(i)});
        if (row->letter)
            *letter++ = row->letter;
        if (row->letter && row->value)
            *letter++ = ':';
    }
    ARRAY_PUSH(syntax.words, (struct option){0});
    return syntax;
}

/* getopt's own messages would print the argument unescaped. */
static void complain_of_option(int code, const char *argument)
{
    const struct option_row *row = row_of(optopt);

    if (row)
        complain(code == ':' ? "--%s needs a value" : "--%s takes no value", row->name);
    else if (optopt)
        complain("unknown option -%c (see --help)", optopt);
    else
        complain("unknown option %s (see --help)", argument);
}

/* Returns false if the tool is finished. */
static bool take_option(struct options *options, int code, const char *argument,
                        enum exit_status *status)
{
    const struct option_row *row = row_of(code);

    if (!row) {
        complain_of_option(code, argument);
        return false;
    }
    if (!row->parse) {
        if (code == 'h')
            print_help();
        else
            puts("memtrace-report " MEMTRACE_VERSION);
        *status = STATUS_DONE;
        return false;
    }
    const char *problem = row->parse(options, optarg);
    if (problem)
        complain("bad value '%s' for --%s: %s", optarg, row->name, problem);
    return !problem;
}

bool options_parse(struct options *options, int argc, char **argv, enum exit_status *status)
{
    struct syntax syntax = syntax_of_table();
    int code;

    *options = (struct options){0};
    *status = STATUS_BAD_USAGE;
    do
        code = getopt_long(argc, argv, syntax.letters, syntax.words.items, NULL);
    while (code != -1 && take_option(options, code, argv[optind - 1], status));
    free(syntax.words.items);
    if (code != -1)
        return false;

    options->traces = argv + optind;
    options->trace_count = optind < argc ? (size_t)(argc - optind) : 0;
    for (size_t i = 0; i < options->trace_count; i++)
        output_spare(options->traces[i]);
    const char *problem = check_together(options);
    if (problem)
        complain("%s", problem);
    return !problem;
}

void options_clear(struct options *options)
{
    free(options->selection.spaces.items);
    free(options->selection.pids.items);
    free(options->selection.ranks.items);
    free(options->names.items);
    for (size_t i = 0; i < options->budgets.count; i++)
        free(options->budgets.items[i].space);
    free(options->budgets.items);
}
