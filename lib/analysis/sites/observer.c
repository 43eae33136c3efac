#include <stdlib.h>

#include "analysis/sites/lines.h"
#include "analysis/sites/tables.h"

struct follower {
    struct tallier tallier;
    struct line_tracker *lines, *main_files; /* either may be NULL */
};

struct job_sources {
    struct named_file named; /* all zeros without --lines */
    struct source_cache source_cache;
};

static void *open_job(const struct request *request, struct model *model)
{
    struct job_sources *sources = must_calloc(1, sizeof(*sources));

    (void)model;
    if (request->lines_of)
        sources->named = named_file_open(request->lines_of);
    return sources;
}

static void *begin(void *shared, const struct process_context *context)
{
    struct job_sources *sources = shared;
    struct follower *follower = must_calloc(1, sizeof(*follower));

    if (sources->named.path)
        follower->lines = lines_begin(&sources->named);
    if (context->request->wants_main_files)
        follower->main_files = lines_begin_main_files(&sources->source_cache);
    return follower;
}

static bool skips_small(const void *state)
{
    const struct follower *follower = state;

    return !follower->lines && !follower->main_files;
}

static void take_event(void *state, const struct process_context *context,
                       const struct event *event)
{
    struct follower *follower = state;

    if (event->kind == EVENT_RESUME)
        tallier_take_holders(&follower->tallier, context);
    if (follower->lines)
        lines_event(follower->lines, context, event);
    if (follower->main_files)
        lines_event(follower->main_files, context, event);
}

static void classified(void *state, const struct process_context *context,
                       const struct classified_block *block)
{
    tallier_settle(&((struct follower *)state)->tallier, context, block);
}

static void locate_failures(const struct process_context *context, struct space_model *space)
{
    for (size_t i = 0; i < space->failures.count; i++) {
        struct failure *failure = &space->failures.items[i];

        failure->site = locate_site(context->locator, context->process, failure->origin.stack);
    }
}

static void end(void *state, const struct process_context *context, struct process_model *process)
{
    struct follower *follower = state;

    if (!context->process->blocks_known)
        tallier_take_holders(&follower->tallier, context);

    struct holdings *holdings = tallier_finish(&follower->tallier, context, process);
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_model *space = &process->spaces.items[i];

        space->sites = must_calloc(1, sizeof(*space->sites));
        make_tables(space->sites, context, &holdings[i]);
        if (context->request->wants_calls)
            make_calls(space->sites, context, &holdings[i]);
        locate_failures(context, space);
    }
    if (follower->lines)
        lines_end(follower->lines, context, holdings, process);
    if (follower->main_files)
        lines_end(follower->main_files, context, holdings, process);
    for (size_t i = 0; i < process->spaces.count; i++)
        free(holdings[i].list.items);
    free(holdings);
    free(follower);
}

static void close_job(void *shared, const struct trace_outcome *outcome, struct model *model)
{
    struct job_sources *sources = shared;

    (void)outcome;
    (void)model;
    named_file_clear(&sources->named);
    source_cache_clear(&sources->source_cache);
    free(sources);
}

const struct observer sites_observer = {
    .open = open_job,
    .begin = begin,
    .skips_small = skips_small,
    .event = take_event,
    .classified = classified,
    .end = end,
    .close = close_job,
};
