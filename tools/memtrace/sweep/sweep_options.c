#include "sweep_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/quantity.h"
#include "base/secrets.h"
#include "plot/plot.h"

#define BLANKS " \t\r\n"
#define NUMERALS "0123456789."

static const char help[] =
    "Usage: memtrace sweep --values A,B,C --space NAME [OPTIONS] -- COMMAND...\n"
    "Run a command once for each value, with {} replaced by it, and show each run's peak memory\n"
    "and step time. For numbers, predict the largest whole value that stays within the limit.\n"
    "\n"
    "  --values A,B,C   numbers, or any text; three small numbers are enough for a prediction\n"
    "  --value TEXT     one more value, which may hold commas; may be repeated\n"
    "  --space NAME     what to measure: torch:cuda:0, torch:cpu, cuda:0, host and so on, or\n"
    "                   resident for the job's real memory (PSS)\n"
    "  --limit SIZE     such as 80G (default: the device's, the cgroup's or the machine's memory)\n"
    "  --verify         run the predicted value, and correct the prediction if it does not fit\n"
    "  --csv FILE       also write the runs as CSV; - is standard output\n"
    "  --json           print JSON, and send the command's own output to standard error\n"
    "  --figures DIR    also draw the runs, the fit and the limit, in DIR/sweep.pdf\n"
    "  --format FORMAT  of that figure: pdf, png or svg\n"
    "  --traces DIR     keep each run's trace there\n"
    "  --unpool         turn off the frameworks' GPU memory pools, as memtrace run does\n"
    "  --restart        run all values again; otherwise an interrupted sweep resumes\n"
    "  -h, --help       print this help\n"
    "\n"
    "Exit status: 0 done, also if some runs failed; 1 every run failed, or an output could not be\n"
    "written; 2 bad usage; 3 the value that --verify ran last did not fit; 4 its trace is\n"
    "incomplete, so it proves nothing.\n"
    "\n"
    "Example:\n"
    "  memtrace sweep --values 4,8,16 --space torch:cuda:0 -- python train.py --batch {}\n";

enum option_code {
    OPTION_HELP = 'h',
    OPTION_VALUES = 256,
    OPTION_VALUE,
    OPTION_SPACE,
    OPTION_LIMIT,
    OPTION_VERIFY,
    OPTION_CSV,
    OPTION_JSON,
    OPTION_FIGURES,
    OPTION_FORMAT,
    OPTION_TRACES,
    OPTION_UNPOOL,
    OPTION_RESTART,
};

static const struct option table[] = {
    {"values", required_argument, NULL, OPTION_VALUES},
    {"value", required_argument, NULL, OPTION_VALUE},
    {"space", required_argument, NULL, OPTION_SPACE},
    {"limit", required_argument, NULL, OPTION_LIMIT},
    {"verify", no_argument, NULL, OPTION_VERIFY},
    {"csv", required_argument, NULL, OPTION_CSV},
    {"json", no_argument, NULL, OPTION_JSON},
    {"figures", required_argument, NULL, OPTION_FIGURES},
    {"format", required_argument, NULL, OPTION_FORMAT},
    {"traces", required_argument, NULL, OPTION_TRACES},
    {"unpool", no_argument, NULL, OPTION_UNPOOL},
    {"restart", no_argument, NULL, OPTION_RESTART},
    {"help", no_argument, NULL, OPTION_HELP},
    {0},
};

/* Such a list would run the command once, with all the numbers as one value. */
static bool has_other_separators(const char *list)
{
    size_t number = strspn(list, BLANKS);

    number += strspn(list + number, NUMERALS);
    return !list[strspn(list, NUMERALS BLANKS ";")] && strpbrk(list + number, NUMERALS);
}

static bool is_in_brackets(const char *list)
{
    const char *closing = strpbrk(list, "])}");

    return *list && strchr("[({", *list) && closing && !closing[1] && strchr(list, ',');
}

/* These return NULL, or what is wrong with the value. */
static const char *parse_values(struct sweep_options *options, const char *list)
{
    if (has_other_separators(list) || is_in_brackets(list))
        return "write the list as 8,16,32, or use --value if this is one value";
    for (const char *at = list;; at++) {
        at += strspn(at, BLANKS);

        size_t whole = strcspn(at, ","), length = whole;
        while (length && strchr(BLANKS, at[length - 1]))
            length--;
        if (!length)
            return "one of them is empty. Put a list with spaces in quotes, or write it as 8,16,32";
        ARRAY_PUSH(options->values, must_format("%.*s", (int)length, at));
        at += whole;
        if (!*at)
            return NULL;
    }
}

static const char *parse_format(struct sweep_options *options, const char *name)
{
    char *path = must_format("sweep.%s", name);
    bool is_valid = !strchr(name, '.') && picture_format_of(path, &options->format);

    free(path);
    return is_valid ? NULL : "expected pdf, png or svg";
}

static const char *take_name(const char **field, const char *value)
{
    *field = value;
    return *value ? NULL : "it is empty";
}

static const char *parse_option(struct sweep_options *options, int code, const char *value)
{
    switch (code) {
    case OPTION_VALUES:
        return parse_values(options, value);
    case OPTION_VALUE:
        ARRAY_PUSH(options->values, must_strdup(value));
        return NULL;
    case OPTION_SPACE:
        return take_name(&options->space, value);
    case OPTION_LIMIT:
        options->limit.source = LIMIT_GIVEN;
        return parse_size(value, &options->limit.bytes) && options->limit.bytes
                   ? NULL
                   : "expected a size such as 512M or 80GiB";
    case OPTION_CSV:
        return take_name(&options->csv, value);
    case OPTION_FIGURES:
        return take_name(&options->figures, value);
    case OPTION_FORMAT:
        return parse_format(options, value);
    case OPTION_TRACES:
        return take_name(&options->traces, value);
    default:
        options->json |= code == OPTION_JSON;
        options->verify |= code == OPTION_VERIFY;
        options->unpool |= code == OPTION_UNPOOL;
        options->restart |= code == OPTION_RESTART;
        return NULL;
    }
}

static const char *what_is_amiss(const struct sweep_options *options)
{
    char **word = options->command;

    if (!options->values.count)
        return "no values given: add --values 8,16,32";
    if (!options->space)
        return "no space given: add --space torch:cuda:0, torch:cpu, host or resident, for example";
    if (!*word)
        return "no command given";
    while (*word && !strstr(*word, PLACEHOLDER))
        word++;
    if (!*word)
        return "the command has no " PLACEHOLDER " for the value to take the place of";
    if (options->json && options->csv && strcmp(options->csv, "-") == 0)
        return "--json and --csv - cannot both have standard output";
    if (is_switched_on("MEMTRACE_DISABLE"))
        return "MEMTRACE_DISABLE is set, so nothing would be measured";
    return NULL;
}

/* The words lie one after another in a block that begins with the first. */
static char **masked_copy(char *const *command)
{
    struct buffer text = {0};
    ARRAY(char *) words = {0};

    for (; *command; command++)
        put_bytes(&text, *command, strlen(*command) + 1);

    char *word = (char *)text.bytes;
    for (const char *end = word + mask_command(word, text.size); word < end;
         word += strlen(word) + 1)
        ARRAY_PUSH(words, word);
    ARRAY_PUSH(words, NULL);
    return words.items;
}

bool sweep_options_parse(struct sweep_options *options, int argc, char **argv,
                         enum exit_status *status)
{
    *options = (struct sweep_options){.format = PICTURE_PDF};
    *status = STATUS_BAD_USAGE;
    for (int code, row = 0; (code = getopt_long(argc, argv, "+:h", table, &row)) != -1;) {
        if (code == OPTION_HELP) {
            *status = print_help(help);
            return false;
        }
        if (code == '?' || code == ':') {
            complain_of_option(code, table, argv);
            return false;
        }
        const char *problem = parse_option(options, code, optarg);
        if (problem) {
            complain("bad value '%s' for --%s: %s", optarg, table[row].name, problem);
            return false;
        }
    }
    options->command = argv + optind;

    const char *problem = what_is_amiss(options);
    if (problem)
        complain("%s (see memtrace sweep --help)", problem);
    else
        options->masked_command = masked_copy(options->command);
    return !problem;
}

void sweep_options_clear(struct sweep_options *options)
{
    for (size_t i = 0; i < options->values.count; i++)
        free(options->values.items[i]);
    free(options->values.items);
    if (options->masked_command)
        free(options->masked_command[0]);
    free(options->masked_command);
}
