/* Folded stacks, as flame graph tools read them. Each stack that held memory at a peak gets a line
 * with its frames, outermost first, and then its bytes. */
#include <inttypes.h>
#include <stdlib.h>

#include "export/exports.h"
#include "text/text.h"

/* The format has no escapes. A semicolon would split the frame, and a number at its end would be
 * read as a second count. Frees the name. */
static void put_frame(FILE *out, char *name, char after)
{
    char *space = strrchr(name, ' ');

    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    for (const char *at = name; *at; at++)
        fputc(*at == ';' ? ':' : *at, out);
    fputc(after, out);
    free(name);
}

static char *frame_of(const struct call *call)
{
    char *name = name_of_call(call);

    if (!call->site.file)
        return name;
    char *file = text_for_file(file_name_of(call->site.file));
    char *frame = call->site.line ? must_format("%s (%s:%" PRIu32 ")", name, file, call->site.line)
                                  : must_format("%s (%s)", name, file);
    free(file);
    free(name);
    return frame;
}

static void put_stack(FILE *out, const struct call *calls, uint32_t innermost)
{
    ARRAY(uint32_t) path = {0};

    ARRAY_PUSH(path, innermost);
    for (uint32_t at = calls[innermost].parent; at; at = calls[at].parent)
        ARRAY_PUSH(path, at);
    while (path.count--)
        put_frame(out, frame_of(&calls[path.items[path.count]]), path.count ? ';' : ' ');
    fprintf(out, "%" PRIu64 "\n", calls[innermost].own.at_peak_bytes);
    free(path.items);
}

void export_folded(FILE *out, const struct places *places)
{
    const struct process_space *list = places->list.items;

    for (size_t i = 0; i < places->list.count; i++) {
        const struct sites *sites = list[i].space->sites;

        for (uint32_t index = 0; index < sites->calls.count; index++) {
            if (!sites->calls.items[index].own.at_peak_bytes)
                continue;
            if (list[0].process != list[places->list.count - 1].process)
                put_frame(out, name_of_process(list[i].process), ';');
            put_frame(out, text_for_file(list[i].space->name), ';');
            put_stack(out, sites->calls.items, index);
        }
    }
}
