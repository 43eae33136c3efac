#include <stdlib.h>

#include "base/output_file.h"
#include "outputs.h"
#include "query/focus.h"
#include "text/file_names.h"
#include "view/page/page.h"
#include "view/page/shown_processes.h"

static bool is_wanted(const struct report_options *options)
{
    return options->html;
}

static char *write_page(const struct report_options *options, const struct model *model,
                        const char *name, size_t *left_out)
{
    struct output_file file;
    char *error = output_open(&file, options->html);

    if (error)
        return error;
    *left_out = print_page(file.stream, model, name, options->full_source);
    return output_finish(&file);
}

static enum exit_status show(const struct output_context *context, const struct shown_run *run)
{
    const struct report_options *options = context->options;

    if (!check_detail_step(options, run, 1))
        return STATUS_BAD_USAGE;

    const struct process_model *main_process = main_process_of(run->model);
    const char *given = name_given_to(options, run->number);
    char *script = script_name(main_process->command.items, main_process->command.count);
    size_t left_out = 0;
    char *error = write_page(options, run->model, given ? given : script, &left_out);

    free(script);
    if (!succeeded(error))
        return STATUS_FAILED;
    print_written(options, "the page", options->html, "");
    if (left_out)
        complain("the page shows %d processes, and leaves out %zu; choose others with --pid or "
                 "--rank",
                 MAX_PAGE_PROCESSES, left_out);
    return STATUS_DONE;
}

const struct output html_output = {
    .is_wanted = is_wanted,
    .show_each = show,
    .one_run_option = "--html",
};
