#include "run/read.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "collect/recover.h"
#include "model/resident.h"
#include "query/importance.h"
#include "run/analyse.h"
#include "run/merge.h"
#include "run/warnings.h"
#include "steps/prescan.h"
#include "text/mismatch.h"
#include "text/warnings.h"

/* The traces from `first` to the one before `end`. */
struct node_range {
    size_t first, end;
    size_t unread;
};

struct run_reader {
    const struct found_run *run;
    const struct reading *reading;
    struct model **parts;     /* by trace; NULL where one cannot be read */
    struct step_plans *plans; /* by trace; kept until its node has been added up */
    ARRAY(struct node_range) nodes;
    size_t *node_of; /* by trace */

    pthread_mutex_t lock; /* guards the nodes' counts, and all below */
    struct totals totals;
    struct available_values available;
    struct process_model *main_process;
    size_t main_part;
};

/* The caller clears the plans, even if this returns NULL. */
static struct model *read_trace(const struct found_run *run, size_t index,
                                const struct reading *reading, struct step_plans *plans)
{
    struct input *input = run->traces.items[index];
    struct request request = reading->request;
    struct trace_reader *reader = trace_open(input->path, &input->error);

    if (!reader)
        return NULL;
    trace_reader_meter(reader, reading->meter);
    request.origin_us = input->prescan.start_unix_us - run->start_unix_us;
    *plans = prescan_steps(reader, request.step_at);

    struct model *model = analyse(reader, plans, &request);
    trace_reader_close(reader);
    if (!model->processes.count) {
        input->error = must_strdup("the trace holds no process that can be read");
        for (size_t i = 0; i < model->warnings.count; i++) {
            char *text = warning_text(&model->warnings.items[i]);
            append_format(&input->error, "%s %s", i ? "" : ".", text);
            free(text);
        }
        model_free(model);
        return NULL;
    }
    model->run.traces.items[0].path = names_copy(&model->names, input->path);
    model->run.traces.items[0].origin_us = request.origin_us;
    if (model->resident && is_known(model->resident->peak_pss_bytes))
        ARRAY_PUSH(model->run.nodes.items[0].peaks,
                   (struct named_peak){PSS_LEVEL, model->resident->peak_pss_bytes});
    return model;
}

struct trace_reader *trace_reopen(const char *path)
{
    char *error = NULL;
    struct trace_reader *reader = trace_open(path, &error);

    free(error);
    return reader;
}

static void narrow(struct model *model, const struct reading *reading,
                   struct available_values *available)
{
    available_values_add(available, model, &reading->selection);
    select_processes(model, &reading->selection);
}

/* The main process is the one that the report shows first. Among equals the earlier trace wins, so
 * the result does not depend on the order in which the threads finish. */
static void choose_lead(struct run_reader *reader, size_t index)
{
    struct model *part = reader->parts[index];

    for (size_t i = 0; i < part->processes.count; i++) {
        struct process_model *process = &part->processes.items[i], *loser = process;
        int order = reader->main_process ? compare_as_main(process, reader->main_process) : 1;

        if (order > 0 || (order == 0 && index < reader->main_part)) {
            loser = reader->main_process;
            reader->main_process = process;
            reader->main_part = index;
        }
        if (loser && reader->reading->abridges)
            process_abridge(loser);
    }
}

static void finish_part(struct run_reader *reader, size_t index)
{
    const struct reading *reading = reader->reading;

    narrow(reader->parts[index], reading, &reader->available);
    if (reading->see_part)
        reading->see_part(reading->context, reader->parts[index]);
    if (!reader->main_process)
        reader->main_part = index;
    choose_lead(reader, index);
}

static void finish_node(struct run_reader *reader, const struct node_range *node)
{
    struct node_trace *traces = must_calloc(node->end - node->first, sizeof(*traces));
    struct model **parts = must_calloc(node->end - node->first, sizeof(struct model *));
    size_t count = 0;

    for (size_t i = node->first; i < node->end; i++) {
        if (!reader->parts[i])
            continue;
        parts[count] = reader->parts[i];
        traces[count++] = (struct node_trace){reader->run->traces.items[i]->path, reader->parts[i],
                                              &reader->plans[i]};
    }
    if (count) {
        struct node_sums sums = sum_node(traces, count, reader->nodes.count > 1);

        merge_node(parts, count, &sums);
        pthread_mutex_lock(&reader->lock);
        totals_add_node(&reader->totals, &parts[0]->run.nodes.items[0], &sums);
        for (size_t i = node->first; i < node->end; i++) {
            if (reader->parts[i])
                finish_part(reader, i);
        }
        pthread_mutex_unlock(&reader->lock);
        node_sums_clear(&sums);
    }
    for (size_t i = node->first; i < node->end; i++)
        plans_clear(&reader->plans[i]);
    free(parts);
    free(traces);
}

static void read_part(void *context, size_t index)
{
    struct run_reader *reader = context;
    struct node_range *node = &reader->nodes.items[reader->node_of[index]];

    reader->parts[index] = read_trace(reader->run, index, reader->reading, &reader->plans[index]);
    if (reader->reading->meter)
        reader->reading->meter->traces++;
    pthread_mutex_lock(&reader->lock);
    bool is_last = --node->unread == 0;
    pthread_mutex_unlock(&reader->lock);
    if (is_last)
        finish_node(reader, node);
}

static void list_nodes(struct run_reader *reader)
{
    struct input *const *traces = reader->run->traces.items;

    for (size_t i = 0; i < reader->run->traces.count; i++) {
        if (!i || strcmp(traces[i]->prescan.host, traces[i - 1]->prescan.host) != 0)
            ARRAY_PUSH(reader->nodes, (struct node_range){i, i, 0});
        reader->node_of[i] = reader->nodes.count - 1;
        reader->nodes.items[reader->node_of[i]].end++;
        reader->nodes.items[reader->node_of[i]].unread++;
    }
}

static struct model *read_and_merge(const struct found_run *run, const struct reading *reading,
                                    struct available_values *available)
{
    size_t count = run->traces.count;
    struct run_reader reader = {
        .run = run,
        .reading = reading,
        .parts = must_calloc(count, sizeof(struct model *)),
        .plans = must_calloc(count, sizeof(struct step_plans)),
        .node_of = must_calloc(count, sizeof(size_t)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    struct model *model = NULL;

    allow_many_files(); /* all traces of a node are open at once */
    list_nodes(&reader);
    in_parallel(count, reading->threads, read_part, &reader);
    if (reader.totals.nodes)
        model = merge_parts(reader.parts, count, reader.main_part, &reader.totals);
    *available = reader.available;
    totals_clear(&reader.totals);
    free(reader.nodes.items);
    free(reader.node_of);
    free(reader.plans);
    free(reader.parts);
    return model;
}

struct model *read_run(const struct found_run *run, const struct reading *reading, char **mismatch)
{
    struct available_values available = {0};
    struct step_plans plans = {0};
    struct model *model;

    if (run->traces.count > 1)
        model = read_and_merge(run, reading, &available);
    else if ((model = read_trace(run, 0, reading, &plans)))
        narrow(model, reading, &available);
    plans_clear(&plans);
    if (model) {
        warn_of_missing(model, run);
        select_peaks(model, &reading->selection);
        *mismatch = mismatch_of(model, &reading->selection, &available);
    }
    available_values_clear(&available);
    return model;
}

static char *first_error(const struct inputs *inputs)
{
    const struct input *input = inputs->traces.items;

    while (!input->error)
        input++;
    return must_format("%s: %s", input->path, input->error);
}

struct model *read_newest_run(const char *path, const struct reading *reading, char **error)
{
    struct inputs inputs = {0};
    struct model *model = NULL;
    char *mismatch = NULL;

    *error = inputs_add(&inputs, path);
    inputs_prescan(&inputs, reading->threads);

    struct found_runs runs = find_runs(&inputs);
    if (runs.list.count)
        model = read_run(&runs.list.items[runs.newest], reading, &mismatch);
    if (model && mismatch) {
        *error = must_format("%s: %s", path, mismatch);
        model_free(model);
        model = NULL;
    }
    if (!model && !*error)
        *error = first_error(&inputs);
    free(mismatch);
    found_runs_clear(&runs);
    inputs_clear(&inputs);
    return model;
}
