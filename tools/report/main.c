/* memtrace-report: reads traces, and prints a view of each. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/analyse.h"
#include "base/own_tool.h"
#include "collect/recover.h"
#include "complain.h"
#include "inputs.h"
#include "options.h"
#include "outputs.h"

MARK_AS_OWN_TOOL;

struct progress {
    struct outputs outputs;
    size_t printed;
    bool named_trace_failed;
    enum exit_status status; /* the first trouble of an output */
    ARRAY(struct run) kept;
    /* A selection needs to match in only one of the traces. */
    ARRAY(char *) mismatches;
};

/* Returns NULL after a message. */
static struct model *read_model(const char *path, const struct options *options)
{
    char *error = NULL;
    struct trace_reader *reader = trace_open(path, &error);

    if (!reader) {
        complain("%s: %s", path, error);
        free(error);
        return NULL;
    }
    struct model *model = analyse(reader, &options->request);
    trace_reader_close(reader);

    for (size_t i = 0; i < model->warnings.count; i++)
        complain("%s: warning: %s", path, model->warnings.items[i]);
    if (model->processes.count)
        return model;
    complain("%s: the trace holds no process that can be read", path);
    model_free(model);
    return NULL;
}

/* Call right after printing, while errno still tells why an earlier write failed. */
static bool flush_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    complain("cannot write to standard output: %s", strerror(errno));
    return false;
}

static void note_status(struct progress *progress, enum exit_status status)
{
    if (progress->status == STATUS_DONE)
        progress->status = status;
}

static void run_clear(struct run *run)
{
    model_free(run->model);
    free(run->title);
    free(run->path);
}

static void show_run(const struct options *options, struct run *run, struct progress *progress)
{
    bool keep = false;

    run->index = progress->printed++;
    for (size_t i = 0; i < progress->outputs.wanted.count; i++) {
        const struct output *output = progress->outputs.wanted.items[i];
        if (output->show_each)
            note_status(progress, output->show_each(options, run));
        keep |= output->show_all != NULL;
    }
    if (keep)
        ARRAY_PUSH(progress->kept, *run);
    else
        run_clear(run);
}

static void show_kept_runs(const struct options *options, struct progress *progress)
{
    for (size_t i = 0; progress->kept.count && i < progress->outputs.wanted.count; i++) {
        const struct output *output = progress->outputs.wanted.items[i];
        if (output->show_all)
            note_status(progress,
                        output->show_all(options, progress->kept.items, progress->kept.count));
    }
    for (size_t i = 0; i < progress->kept.count; i++)
        run_clear(&progress->kept.items[i]);
    free(progress->kept.items);
}

static void report(const struct options *options, const struct input *input, bool is_alone,
                   struct progress *progress)
{
    struct model *model = read_model(input->path, options);

    if (!model) {
        progress->named_trace_failed |= input->named;
        return;
    }
    struct run run = {model, must_strdup(input->path), must_strdup(input->path), 0, is_alone};
    char *mismatch = model_select(model, &options->selection);
    if (mismatch) {
        ARRAY_PUSH(progress->mismatches, must_format("%s: %s", input->path, mismatch));
        run_clear(&run);
    } else {
        show_run(options, &run, progress);
    }
    free(mismatch);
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
    if (progress->printed)
        return progress->status;
    return progress->mismatches.count ? STATUS_BAD_USAGE : STATUS_FAILED;
}

static enum exit_status report_all(const struct options *options)
{
    struct inputs inputs = {0};
    struct progress progress = {0};

    for (size_t i = 0; i < options->trace_count; i++)
        progress.named_trace_failed |= !inputs_add(&inputs, options->traces[i]);

    const struct input *traces = inputs.traces.items;
    size_t count = inputs.traces.count;
    if (options->json && count > 1) {
        complain("--json takes one trace, but there are %zu: %s, %s%s", count, traces[0].path,
                 traces[1].path, count > 2 ? ", ..." : "");
        inputs_clear(&inputs);
        return STATUS_BAD_USAGE;
    }
    bool written = true;
    progress.outputs = outputs_wanted(options);
    for (size_t i = 0; i < count && written; i++) {
        report(options, &traces[i], count == 1, &progress);
        written = flush_output();
    }
    show_kept_runs(options, &progress);
    written = written && flush_output();
    free(progress.outputs.wanted.items);
    inputs_clear(&inputs);
    enum exit_status status = conclude(&progress);
    return written ? status : STATUS_FAILED;
}

int main(int argc, char **argv)
{
    struct options options;
    enum exit_status status;

    setlocale(LC_CTYPE, "");
    if (options_parse(&options, argc, argv, &status))
        status = report_all(&options);
    else if (!flush_output())
        status = STATUS_FAILED;
    options_clear(&options);
    return (int)status;
}
