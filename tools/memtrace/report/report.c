/* memtrace-report: reads traces, and shows each run that they make up. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "options.h"
#include "outputs.h"
#include "progress_line.h"
#include "query/focus.h"
#include "run/read.h"

#define ADDRESS_OF(name) &(name),
static const struct output *const all_outputs[] = {OUTPUTS(ADDRESS_OF)};

struct wanted_output {
    const struct output *output;
    struct output_context context;
};

struct progress {
    const struct options *options;
    ARRAY(struct wanted_output) outputs;
    size_t printed;
    bool named_trace_failed, any_trace_failed;
    bool must_stop;
    enum exit_status status; /* the first trouble of an output */
    ARRAY(struct run) kept;
    /* A selection needs to match in only one of the runs. */
    ARRAY(char *) mismatches;
};

static void add_wanted_outputs(struct progress *progress, bool runs_first)
{
    for (size_t i = 0; i < COUNT_OF(all_outputs); i++) {
        const struct output *output = all_outputs[i];
        bool is_wanted =
            output->is_wanted ? output->is_wanted(progress->options) : !progress->outputs.count;

        if (!is_wanted || output->runs_first != runs_first)
            continue;
        void *state = output->state_size ? must_calloc(1, output->state_size) : NULL;
        ARRAY_PUSH(progress->outputs, (struct wanted_output){output, {progress->options, state}});
    }
}

static void note_status(struct progress *progress, enum exit_status status)
{
    if (progress->status == STATUS_DONE ||
        (progress->status == STATUS_UNPROVEN && status == STATUS_OVER_LIMIT))
        progress->status = status;
}

static void note_error(struct progress *progress, const struct input *input)
{
    if (!input->error)
        return;
    complain("%s: %s", input->path, input->error);
    progress->named_trace_failed |= !input->folder;
    progress->any_trace_failed = true;
}

static void run_clear(struct run *run)
{
    model_free(run->model);
    free(run->title);
    free(run->path);
}

static void show_run(struct progress *progress, struct run *run)
{
    bool keep = false;

    run->index = progress->printed++;
    for (size_t i = 0; i < progress->outputs.count; i++) {
        const struct output *output = progress->outputs.items[i].output;
        const struct output_context *context = &progress->outputs.items[i].context;

        if (output->show_each)
            note_status(progress, output->show_each(context, run));
        keep |= output->show_all != NULL;
    }
    if (keep)
        ARRAY_PUSH(progress->kept, *run);
    else
        run_clear(run);
}

static void finish_outputs(struct progress *progress)
{
    for (size_t i = 0; i < progress->outputs.count; i++) {
        const struct output *output = progress->outputs.items[i].output;
        const struct output_context *context = &progress->outputs.items[i].context;

        if (output->show_all && progress->kept.count)
            note_status(progress,
                        output->show_all(context, progress->kept.items, progress->kept.count));
        if (output->after_all)
            output->after_all(context);
    }
    for (size_t i = 0; i < progress->kept.count; i++)
        run_clear(&progress->kept.items[i]);
    free(progress->kept.items);
}

static char *title_of(const struct found_run *found)
{
    const char *first = found->traces.items[0]->path;

    if (found->traces.count == 1)
        return must_strdup(first);
    return must_format("%s and %zu more", first, found->traces.count - 1);
}

static bool needs_number(const struct options *options, const struct found_run *found)
{
    return found->traces.count > 1 && found->folder && !found->fills_folder &&
           options->trace_count == 1;
}

/* Where no one argument gives the whole run, the lead's trace stands for it. */
static const char *path_of(const struct found_run *found, const struct model *model)
{
    if (model->run.number_in_folder || (found->fills_folder && found->traces.count > 1))
        return found->folder;
    return model->run.traces.items[lead_of(model)->member.trace].path;
}

static void read_and_show(struct progress *progress, const struct found_run *found,
                          struct reading *reading, struct run run)
{
    const struct options *options = progress->options;
    struct progress_line line = {0};
    char *mismatch = NULL;

    /* An export may be on its way to the same terminal. */
    if (!options->export || options->output)
        progress_line_start(&line, found->traces.count);
    reading->meter = &line.meter;
    run.model = read_run(found, reading, &mismatch);
    reading->meter = NULL;
    progress_line_stop(&line);
    for (size_t i = 0; i < found->traces.count; i++)
        note_error(progress, found->traces.items[i]);
    if (!run.model)
        return;
    run.title = title_of(found);

    const char *source = found->traces.count > 1 && found->folder ? found->folder : run.title;
    complain_of_warnings(source, &run.model->warnings);
    if (mismatch) {
        ARRAY_PUSH(progress->mismatches, must_format("%s: %s", source, mismatch));
        run_clear(&run);
    } else {
        run.model->run.number_in_folder = needs_number(options, found) ? run.number : 0;
        run.path = must_strdup(path_of(found, run.model));
        show_run(progress, &run);
    }
    free(mismatch);
}

static void report_run(struct progress *progress, const struct found_run *found, struct run run)
{
    const struct options *options = progress->options;
    const struct wanted_output *outputs = progress->outputs.items;
    struct reading reading = {
        .request = options->request, .selection = options->selection, .abridges = true};
    size_t begun = 0;

    for (; begun < progress->outputs.count && !progress->must_stop; begun++) {
        const struct output *output = outputs[begun].output;
        enum exit_status status = STATUS_DONE;

        reading.abridges &= output->takes_abridged;
        if (output->before_each)
            status = output->before_each(&outputs[begun].context, run.number, &reading);
        note_status(progress, status);
        progress->must_stop = status != STATUS_DONE;
    }
    if (!progress->must_stop)
        read_and_show(progress, found, &reading, run);
    for (size_t i = 0; i < begun; i++) {
        if (outputs[i].output->after_each)
            outputs[i].output->after_each(&outputs[i].context);
    }
}

static enum exit_status conclude(struct progress *progress)
{
    for (size_t i = 0; i < progress->mismatches.count; i++) {
        if (!progress->printed)
            complain("%s", progress->mismatches.items[i]);
        free(progress->mismatches.items[i]);
    }
    free(progress->mismatches.items);
    if (progress->named_trace_failed)
        return STATUS_FAILED;
    if (progress->printed || progress->status != STATUS_DONE)
        return progress->status;
    return progress->mismatches.count ? STATUS_BAD_USAGE : STATUS_FAILED;
}

/* The first option that allows only one run, or NULL. */
static const char *one_run_option(const struct progress *progress)
{
    for (size_t i = 0; i < progress->outputs.count; i++) {
        if (progress->outputs.items[i].output->one_run_option)
            return progress->outputs.items[i].output->one_run_option;
    }
    return NULL;
}

/* The runs from `first` to the one before `end`. */
struct choice {
    size_t first, end;
};

/* Returns an empty choice after a message. There must be a run. */
static struct choice choose_runs(const struct options *options, const struct found_runs *runs,
                                 const char *takes_one)
{
    const struct found_run *list = runs->list.items, *newest = &list[runs->newest];
    size_t count = runs->list.count;

    if (options->run > count) {
        complain("--run %" PRIu64 " matches nothing; the last run is %zu", options->run, count);
        return (struct choice){0, 0};
    }
    if (options->run)
        return (struct choice){options->run - 1, options->run};
    if (!takes_one || count == 1)
        return (struct choice){0, count};
    if (options->trace_count > 1) {
        complain("%s takes one run, but these traces are of %zu: %s, %s%s; choose one with --run",
                 takes_one, count, list[0].traces.items[0]->path, list[1].traces.items[0]->path,
                 count > 2 ? ", ..." : "");
        return (struct choice){0, 0};
    }
    char *title = title_of(newest);
    complain("%s holds %zu runs; this is the newest, %s (choose another with --run)",
             options->traces[0], count, title);
    free(title);
    return (struct choice){runs->newest, runs->newest + 1};
}

/* Returns false if standard output cannot be written. */
static bool report_runs(struct progress *progress, const struct found_runs *runs)
{
    const struct options *options = progress->options;
    struct choice choice = choose_runs(options, runs, one_run_option(progress));
    bool written = true;

    if (choice.first < choice.end && options->names.count > choice.end - choice.first) {
        complain("--name is given %zu times, which is more than there are runs (%zu)",
                 options->names.count, choice.end - choice.first);
        choice.end = choice.first;
    }
    if (choice.first == choice.end)
        note_status(progress, STATUS_BAD_USAGE);
    for (size_t i = choice.first; i < choice.end && written && !progress->must_stop; i++) {
        struct run run = {.number = i + 1, .is_alone = choice.end - choice.first == 1};

        report_run(progress, &runs->list.items[i], run);
        written = flush_output();
    }
    finish_outputs(progress);
    return written && flush_output();
}

enum exit_status report_all(const struct options *options)
{
    struct inputs inputs = {0};
    struct progress progress = {.options = options};

    add_wanted_outputs(&progress, true);
    add_wanted_outputs(&progress, false);
    for (size_t i = 0; i < options->trace_count; i++) {
        if (!succeeded(inputs_add(&inputs, options->traces[i])))
            progress.named_trace_failed = true;
    }
    if (options->budgets.count)
        inputs_await_stragglers(&inputs);
    inputs_prescan(&inputs, 0);
    for (size_t i = 0; i < inputs.traces.count; i++)
        note_error(&progress, &inputs.traces.items[i]);

    struct found_runs runs = find_runs(&inputs);
    bool written = !runs.list.count || report_runs(&progress, &runs);
    found_runs_clear(&runs);
    for (size_t i = 0; i < progress.outputs.count; i++)
        free(progress.outputs.items[i].context.state);
    free(progress.outputs.items);
    inputs_clear(&inputs);
    enum exit_status status = conclude(&progress);
    if (status == STATUS_DONE && options->budgets.count && progress.any_trace_failed) {
        complain("--max-peak is not proven, since a trace cannot be read. Remove it from the "
                 "folder, or name the traces that you mean");
        status = STATUS_UNPROVEN;
    }
    return written ? status : STATUS_FAILED;
}
