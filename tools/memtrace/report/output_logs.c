#include <inttypes.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/output_file.h"
#include "base/units.h"
#include "export/logs/logs.h"
#include "model/history.h"
#include "outputs.h"
#include "query/focus.h"

static bool is_wanted(const struct report_options *options)
{
    return options->logs;
}

static enum exit_status report_error(const struct logs *logs)
{
    if (logs->error)
        complain("%s", logs->error);
    return logs->error ? STATUS_FAILED : STATUS_DONE;
}

static enum exit_status prepare(const struct output_context *context, size_t number,
                                struct reading *reading)
{
    const struct report_options *options = context->options;
    struct logs *logs = context->state;

    if (logs->error)
        return STATUS_FAILED;
    allow_many_files(); /* one for each space of each live process */
    logs->folder = options->logs;
    logs->selection = &options->selection;
    logs->name = name_given_to(options, number);
    logs->files = 0;
    logs->error = output_make_folder(logs->folder);
    reading->threads = 1;
    request_add_observer(&reading->request, &event_logs_observer, logs);
    return report_error(logs);
}

static struct phrase remark_on_steps(const struct model *model)
{
    struct focus focus = focus_on(model);
    const struct history *history = focus.main.space ? focus.main.space->history : NULL;
    bool has_steps = focus.main.process->steps.count;

    focus_clear(&focus);
    if (history && history->details.count)
        return phrase_format(". The tmpmem and persmem files describe step %" PRIu32,
                             history->details.items[0].index);
    return phrase_format("%s", has_steps ? "" : ". No steps were found, so there is only mem.json");
}

static enum exit_status show(const struct output_context *context, const struct shown_run *run)
{
    const struct report_options *options = context->options;
    struct logs *logs = context->state;

    if (run->is_only_run && !check_detail_step(options, run, 1))
        return STATUS_BAD_USAGE;
    logs_add_model(logs, run->model);
    if (!logs->error)
        print_written(options, show_amount(logs->files, "file", "files").text, logs->folder,
                      remark_on_steps(run->model).text);
    return report_error(logs);
}

static void end_run(const struct output_context *context)
{
    logs_end_run(context->state);
}

static void end_all(const struct output_context *context)
{
    logs_clear(context->state);
}

const struct output logs_output = {
    .is_wanted = is_wanted,
    .state_size = sizeof(struct logs),
    .before_each = prepare,
    .show_each = show,
    .after_each = end_run,
    .after_all = end_all,
};
