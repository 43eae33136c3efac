/* What memtrace-report can make of the runs that it has read. A new output is a file of its own,
 * and a line in the table below. */
#pragma once

#include "options.h"
#include "run/read.h"

/* The traces of one run as one model, narrowed to the selection. */
struct shown_run {
    struct model *model;
    char *title;      /* the trace's path, or a name for several; not escaped */
    char *path;       /* one argument that gives this run, or its lead, to memtrace-report again */
    size_t number;    /* for --run */
    size_t index;     /* among the runs that are shown */
    bool is_only_run; /* the command line gave no other */
};

/* What each function of an output gets. */
struct output_context {
    const struct report_options *options;
    void *state; /* state_size bytes that start as zeros, and last until after_all has returned */
};

/* It has one of the two functions that show. They return STATUS_DONE, or else have complained. */
struct output {
    /* NULL if it is wanted when none before it in the table is. */
    bool (*is_wanted)(const struct report_options *options);
    size_t state_size;
    /* May change how a run is read; `number` is the run's. Its traces are analysed in
     * parallel unless this sets reading->threads to 1. Any status but STATUS_DONE ends the report.
     */
    enum exit_status (*before_each)(const struct output_context *context, size_t number,
                                    struct reading *reading);
    /* Gets each run in turn. Its model is freed afterwards, unless another output keeps it. */
    enum exit_status (*show_each)(const struct output_context *context,
                                  const struct shown_run *run);
    /* Gets all runs at once, of which there is at least one. */
    enum exit_status (*show_all)(const struct output_context *context, const struct shown_run *runs,
                                 size_t count);
    void (*after_each)(const struct output_context *context); /* always follows before_each, also
                                                                 for a run that is not shown */
    void (*after_all)(const struct output_context *context);
    bool runs_first;            /* it adds to the model */
    const char *one_run_option; /* its option, if it can show only one run; otherwise NULL */
    bool takes_abridged;        /* it reads the steps, sizes and sites of no process but the lead */
};

/* In the order in which they run. */
#define OUTPUTS(X)                                                                                 \
    X(json_output)                                                                                 \
    X(tree_output)                                                                                 \
    X(sites_output)                                                                                \
    X(html_output)                                                                                 \
    X(figures_output)                                                                              \
    X(logs_output)                                                                                 \
    X(export_output)                                                                               \
    X(diff_output)                                                                                 \
    X(summary_output)                                                                              \
    X(budget_output)

#define DECLARE_OUTPUT(name) extern const struct output name;
OUTPUTS(DECLARE_OUTPUT)

/* Sets a run's text apart from that of the others, if there are any. */
void print_title(const struct shown_run *run);

/* The --name of the run with this number, or NULL. */
const char *name_given_to(const struct report_options *options, size_t number);

/* Returns false, after a message, if no process has the step of --detail-step. */
bool check_detail_step(const struct report_options *options, const struct shown_run *runs,
                       size_t count);

/* Says what was written where, unless standard output carries data. */
void print_written(const struct report_options *options, const char *what, const char *path,
                   const char *remark);
