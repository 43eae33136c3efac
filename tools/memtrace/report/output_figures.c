#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/output_file.h"
#include "base/units.h"
#include "outputs.h"
#include "query/focus.h"
#include "text/file_names.h"
#include "view/figures/figures.h"

static bool is_wanted(const struct report_options *options)
{
    return options->figures;
}

static char *script_of(const struct model *model)
{
    struct focus focus = focus_on(model);
    const struct process_model *main_process = focus.main.process;

    focus_clear(&focus);
    return script_name(main_process->command.items, main_process->command.count);
}

/* "small" for small.zst and for small/trace.zst. */
static char *name_of_trace(const char *title)
{
    static const char *const endings[] = {"/trace.zst", ".zst", "/"};
    size_t length = strlen(title);

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t ending = strlen(endings[i]);
        if (length > ending && strcmp(title + length - ending, endings[i]) == 0)
            return must_format("%.*s", (int)(length - ending), title);
    }
    return must_strdup(title);
}

/* A run is called by its --name, or else by its script. Runs of the same script are called by their
 * traces instead. */
static struct named_run *name_runs(const struct report_options *options,
                                   const struct shown_run *runs, size_t count, struct names *texts)
{
    struct named_run *named = must_calloc(count, sizeof(*named));
    const char **scripts = must_calloc(count, sizeof(*scripts));

    for (size_t i = 0; i < count; i++) {
        char *script = script_of(runs[i].model);
        scripts[i] = names_copy(texts, script);
        free(script);
    }
    for (size_t i = 0; i < count; i++) {
        const char *given = name_given_to(options, runs[i].number);
        char *trace = name_of_trace(runs[i].title);
        size_t same_script = 0;

        for (size_t j = 0; j < count; j++)
            same_script += j != i && scripts[j] == scripts[i];
        named[i].model = runs[i].model;
        named[i].name = given ? given : same_script ? names_copy(texts, trace) : scripts[i];
        free(trace);
    }
    free(scripts);
    return named;
}

static enum exit_status show(const struct output_context *context, const struct shown_run *runs,
                             size_t count)
{
    const struct report_options *options = context->options;

    if (!check_detail_step(options, runs, count))
        return STATUS_BAD_USAGE;

    struct names texts = {0};
    struct named_run *named = name_runs(options, runs, count, &texts);
    struct figure_set set = {
        .folder = options->figures,
        .formats = options->formats ? options->formats : 1U << PICTURE_PDF,
        .error = output_make_folder(options->figures),
    };
    for (size_t i = 0; i < count; i++)
        draw_run(&set, named[i]);
    if (count > 1)
        draw_comparison(&set, named, count);

    enum exit_status status = set.error ? STATUS_FAILED : STATUS_DONE;
    if (set.error)
        complain("%s", set.error);
    else
        print_written(options, show_amount(set.files, "figure", "figures").text, set.folder, "");
    if (!set.error && set.processes_left_out)
        complain("drew the %d processes of a run that used the most memory, and left out %zu; "
                 "choose others with --pid or --rank",
                 MAX_DRAWN_PROCESSES, set.processes_left_out);
    figure_set_clear(&set);
    names_clear(&texts);
    free(named);
    return status;
}

const struct output figures_output = {
    .is_wanted = is_wanted,
    .show_all = show,
};
