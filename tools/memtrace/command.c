#include "command.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/affixes.h"
#include "base/memory.h"

#define FIRST_LONG_CODE 256 /* getopt's codes below this one are letters */
#define HELP_INDENT 22
#define HELP_WIDTH 80

const char *option_set_flag(void *target, const char *text)
{
    (void)text;
    *(bool *)target = true;
    return NULL;
}

const char *option_set_text(void *target, const char *text)
{
    *(const char **)target = text;
    return *text ? NULL : "it is empty. If it comes from a shell variable, check that this is set";
}

static bool is_offered(const struct option_row *row, size_t index)
{
    return row->choices[index] && *row->choices[index];
}

/* The caller frees the text. The last choice must be one that is offered. */
static char *list_choices(const struct option_row *row, const char *between,
                          const char *before_last)
{
    char *list = NULL;

    for (size_t i = 0; i < row->choice_count; i++) {
        const char *separator = i + 1 == row->choice_count ? before_last : between;

        if (is_offered(row, i))
            append_format(&list, "%s%s", list ? separator : "", row->choices[i]);
    }
    return list;
}

static void print_row(const struct option_row *row)
{
    char *choices = list_choices(row, "|", "|");
    const char *value = choices ? choices : row->value;
    int column = row->letter ? printf("  -%c, ", row->letter) : printf("  ");

    column += printf("--%s%s%s", row->name, value ? " " : "", value ? value : "");
    free(choices);
    for (const char *word = row->help; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");

        if (word == row->help ? column + 2 > HELP_INDENT : column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", length, word);
        word += length;
    }
    putchar('\n');
}

static void print_help(const struct subcommand *subcommand)
{
    fputs(subcommand->help_head, stdout);
    for (size_t i = 0; i < subcommand->option_count; i++) {
        const struct option_row *row = &subcommand->options[i];

        if (row->name)
            print_row(row);
        else
            printf("\n%s:\n", row->help);
    }
    printf("\n%s", subcommand->help_foot);
}

static int code_of(const struct subcommand *subcommand, const struct option_row *row)
{
    return row->letter ? row->letter : FIRST_LONG_CODE + (int)(row - subcommand->options);
}

static const struct option_row *row_of(const struct subcommand *subcommand, int code)
{
    for (size_t i = 0; i < subcommand->option_count; i++) {
        if (code_of(subcommand, &subcommand->options[i]) == code)
            return &subcommand->options[i];
    }
    return NULL;
}

/* getopt's own messages would print the argument without escaping it. */
static void complain_of_syntax(const struct subcommand *subcommand, int code, const char *argument)
{
    const struct option_row *row = row_of(subcommand, optopt);

    if (row) {
        complain(code == ':' ? "--%s needs a value" : "--%s takes no value", row->name);
        return;
    }
    if (optopt) {
        complain("unknown option -%c (see memtrace %s --help)", optopt, subcommand->name);
        return;
    }

    char *start = must_format("%.*s", (int)strcspn(argument + 2, "="), argument + 2);
    char *matches = NULL;
    for (size_t i = 0; *start && i < subcommand->option_count; i++) {
        const char *name = subcommand->options[i].name;

        if (name && starts_with(name, start))
            append_format(&matches, "%s--%s", matches ? " or " : "", name);
    }
    if (matches)
        complain("--%s could mean %s. Write the whole name", start, matches);
    else
        complain("unknown option %s (see memtrace %s --help)", argument, subcommand->name);
    free(matches);
    free(start);
}

/* Returns false after a message. */
static bool take_value(const struct option_row *row, void *options, const char *text)
{
    if (row->parse) {
        const char *problem = row->parse((char *)options + row->offset, text);

        if (problem)
            complain("bad value '%s' for --%s: %s", text, row->name, problem);
        return !problem;
    }
    for (size_t i = 0; i < row->choice_count; i++) {
        if (is_offered(row, i) && strcasecmp(text, row->choices[i]) == 0) {
            row->choose(options, i);
            return true;
        }
    }
    char *choices = list_choices(row, ", ", " or ");
    complain("bad value '%s' for --%s: expected %s", text, row->name, choices);
    free(choices);
    return false;
}

/* The options in the two forms that getopt_long() takes. */
struct getopt_table {
    char *letters;
    ARRAY(struct option) names;
};

static struct getopt_table getopt_table_of(const struct subcommand *subcommand)
{
    struct getopt_table table = {.letters = must_strdup(subcommand->takes_command ? "+:" : ":")};

    for (size_t i = 0; i < subcommand->option_count; i++) {
        const struct option_row *row = &subcommand->options[i];
        int argument = row->value || row->choices ? required_argument : no_argument;

        if (row->name)
            ARRAY_PUSH(table.names,
                       (struct option){row->name, argument, NULL, code_of(subcommand, row)});
        if (row->letter)
            append_format(&table.letters, "%c%s", row->letter, argument == no_argument ? "" : ":");
    }
    ARRAY_PUSH(table.names, (struct option){0});
    return table;
}

char **subcommand_parse(const struct subcommand *subcommand, int argc, char **argv, void *options,
                        enum exit_status *status)
{
    struct getopt_table table = getopt_table_of(subcommand);
    int code;

    *status = STATUS_BAD_USAGE;
    while ((code = getopt_long(argc, argv, table.letters, table.names.items, NULL)) != -1) {
        const struct option_row *row = row_of(subcommand, code);

        if (!row) {
            complain_of_syntax(subcommand, code, argv[optind - 1]);
            break;
        }
        if (!row->parse && !row->choose) {
            if (row->prints)
                puts(row->prints);
            else
                print_help(subcommand);
            *status = flush_output() ? STATUS_DONE : STATUS_FAILED;
            break;
        }
        if (!take_value(row, options, optarg))
            break;
    }
    free(table.letters);
    free(table.names.items);
    return code == -1 ? argv + optind : NULL;
}
