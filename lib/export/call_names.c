/* The names that pprof and folded stacks give to calls and processes. */
#include <inttypes.h>
#include <stdlib.h>

#include "export/exports.h"
#include "text/file_names.h"
#include "text/text.h"

static char *escape_and_free(char *text)
{
    char *escaped = text_for_file(text);

    free(text);
    return escaped;
}

char *name_of_call(const struct call *call)
{
    const struct site *site = &call->site;

    if (call->kind == CALL_ROOT)
        return must_strdup("(no stack)");
    if (call->kind == CALL_CUT)
        return must_strdup("(outer calls missing)");
    if (site->function && *site->function)
        return text_for_file(site->function);
    if (site->library)
        return escape_and_free(
            must_format("%s+0x%" PRIx64, file_name_of(site->library), site->offset));
    return must_strdup("(unknown)");
}

char *name_of_process(const struct process_model *process)
{
    char *script = script_name(process->command.items, process->command.count);
    struct phrase rank = phrase_format(", rank %" PRId64, process->rank);
    char *name = must_format("%s%s, pid %" PRIu32, script,
                             process->rank == NO_RANK ? "" : rank.text, process->pid);

    free(script);
    return escape_and_free(name);
}
