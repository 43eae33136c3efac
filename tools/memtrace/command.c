#include "command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

void complain_of_option(int code, const struct option *table, char **argv)
{
    while (table->name && table->val != optopt)
        table++;
    if (table->name)
        complain("--%s %s", table->name, code == ':' ? "needs a value" : "takes no value");
    else if (optopt)
        complain("unknown option -%c (see memtrace %s --help)", optopt, argv[0]);
    else
        complain("unknown option %s (see memtrace %s --help)", argv[optind - 1], argv[0]);
}

enum exit_status print_help(const char *text)
{
    fputs(text, stdout);
    return flush_output() ? STATUS_DONE : STATUS_FAILED;
}

bool is_switched_on(const char *variable)
{
    static const char *const offs[] = {"", "0", "no", "off", "false"};
    const char *value = getenv(variable);

    for (size_t i = 0; value && i < COUNT_OF(offs); i++) {
        if (strcasecmp(value, offs[i]) == 0)
            return false;
    }
    return value;
}
