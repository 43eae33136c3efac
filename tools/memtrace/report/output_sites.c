/* --by and --lines. */
#include <stdlib.h>

#include "base/memory.h"
#include "model/sites.h"
#include "outputs.h"
#include "symbols/source_file.h"
#include "view/terminal/screen.h"
#include "view/terminal/tables.h"
#include "view/terminal/terminal.h"

#define COLUMNS_IN_A_FILE 200
#define MAX_SUGGESTED_FILES 5

static bool is_wanted(const struct report_options *options)
{
    return !options->json && (options->by || options->request.lines_of);
}

/* Lists the files of the lines that hold most. The caller frees the text, which is NULL if there
 * are none. */
static char *files_to_suggest(const struct model *model)
{
    struct focus focus = focus_on(model);
    struct names files = {0};
    char *list = NULL;

    for (size_t i = 0; i < focus.spaces.count; i++) {
        const struct sites *sites = focus.spaces.items[i]->sites;

        for (size_t j = 0; j < sites->rows.count && files.texts.count < MAX_SUGGESTED_FILES; j++) {
            const char *file = sites->rows.items[j].site.file;
            size_t known = files.texts.count;

            if (!file || *file == '<' || names_index(&files, file) < known)
                continue;

            append_format(&list, "%s%s", list ? ", " : "", file);
        }
    }
    names_clear(&files);
    focus_clear(&focus);
    return list;
}

static void complain_of_file(const char *path, const struct shown_run *run)
{
    struct source_file source = source_read(path);
    char *files = files_to_suggest(run->model);
    char *unread = source.problem ? must_format(" (and it cannot be read: %s)", source.problem)
                                  : must_strdup("");

    complain("%s: --lines %s matches no file that allocated memory%s; %s%s", run->title, path,
             unread,
             files ? "files that did: "
                   : "the trace has no file names. Run the job without MEMTRACE_STACKS=none, and "
                     "compile any C or C++ code with -g",
             files ? files : "");
    free(unread);
    free(files);
    source_clear(&source);
}

static enum exit_status show(const struct output_context *context, const struct shown_run *run)
{
    const struct report_options *options = context->options;
    const char *path = options->request.lines_of;
    struct process_space listed = path ? place_of_listing(run->model) : (struct process_space){0};

    if (path && !listed.space) {
        complain_of_file(path, run);
        return STATUS_BAD_USAGE;
    }
    print_title(run);

    FILE *out = screen_stream(stdout);
    if (options->by)
        print_groups(out, run->model, options->by,
                     terminal_columns() ? terminal_columns() : COLUMNS_IN_A_FILE);
    if (options->by && path)
        fputc('\n', out);
    if (path)
        print_listing(out, run->model, listed);
    fclose(out);
    return STATUS_DONE;
}

const struct output sites_output = {
    .is_wanted = is_wanted,
    .show_each = show,
};
