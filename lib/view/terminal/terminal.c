#include "view/terminal/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/quantity.h"

#define FEWEST_COLUMNS 40
#define MOST_COLUMNS 10000

#define WARNING_STYLE "\033[1;31m"
#define PLAIN_STYLE "\033[0m"

static int columns;
static bool has_colour;

static uint64_t columns_of(int fd)
{
    const char *setting = getenv("COLUMNS");
    struct winsize size;
    uint64_t count;

    if (setting && parse_count(setting, &count) && count)
        return count;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool is_capable_terminal(int fd)
{
    const char *kind = getenv("TERM");

    return isatty(fd) && kind && *kind && strcmp(kind, "dumb") != 0;
}

void terminal_detect(int fd)
{
    const char *no_colour = getenv("NO_COLOR");
    uint64_t count = columns_of(fd);

    if (count && count < FEWEST_COLUMNS)
        count = FEWEST_COLUMNS;
    columns = count < MOST_COLUMNS ? (int)count : MOST_COLUMNS;
    has_colour = is_capable_terminal(fd) && !(no_colour && *no_colour);
}

int terminal_columns(void)
{
    return columns;
}

void terminal_print_row(FILE *out, const char *row)
{
    if (has_colour && strncmp(row, "! ", 2) == 0)
        fprintf(out, WARNING_STYLE "%s" PLAIN_STYLE "\n", row);
    else
        fprintf(out, "%s\n", row);
}
