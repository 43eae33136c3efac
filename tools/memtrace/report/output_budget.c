/* --max-peak. The verdict goes to standard error, after any other output. */
#include <stdlib.h>

#include "outputs.h"
#include "text/mismatch.h"
#include "text/warnings.h"
#include "view/terminal/tables.h"

static bool is_wanted(const struct report_options *options)
{
    return options->budgets.count;
}

/* A misspelt space is an error. Otherwise it would pass any limit, since it holds nothing. */
static void complain_of_space(const struct shown_run *run, const char *space)
{
    const struct model *model = run->model;
    char *list = job_space_list(model);

    complain("%s: --max-peak names %s, which %s. Choose one of these: %s", run->title, space,
             model->some_spaces ? "this run did not use or --space leaves out"
                                : "this run did not use",
             list);
    free(list);
}

static enum exit_status show(const struct output_context *context, const struct shown_run *run)
{
    const struct report_options *options = context->options;
    enum exit_status status = STATUS_DONE;

    fflush(stdout);
    if (!run->is_only_run)
        complain("checking --max-peak for %s:", run->title);
    for (size_t i = 0; i < options->budgets.count; i++) {
        const struct budget *budget = &options->budgets.items[i];
        struct budget_usage usage = budget_usage_of(run->model, budget->space);

        if (!is_known(usage.peak_bytes)) {
            complain_of_space(run, budget->space);
            status = status == STATUS_DONE ? STATUS_BAD_USAGE : status;
            continue;
        }

        bool is_over = usage.peak_bytes > budget->limit_bytes;
        char *doubt =
            is_over
                ? NULL
                : doubt_text(doubt_about_budget(run->model, &options->selection, budget, &usage));
        print_budget(stderr, budget, &usage, doubt);
        if (is_over)
            status = STATUS_OVER_LIMIT;
        else if (doubt && status == STATUS_DONE)
            status = STATUS_UNPROVEN;
        free(doubt);
    }
    return status;
}

const struct output budget_output = {
    .is_wanted = is_wanted,
    .show_each = show,
};
