#include <stdlib.h>

#include "analysis/sites/lines.h"
#include "analysis/sites/tables.h"

struct follower {
    struct tallier tallier;
    struct line_tracker *lines, *main_files; /* either may be NULL */
};

struct job_sources {
    struct named_file named; /* all zeros without --lines */
    struct shelf shelf;
};

static void *open_job(const struct request *request, struct model *model)
{
    struct job_sources *sources = must_calloc(1, sizeof(*sources));

    (void)model;
    if (request->lines_of)
        sources->named = named_file_open(request->lines_of);
    return sources;
}

static void *begin(void *shared, const struct watched *watched)
{
    struct job_sources *sources = shared;
    struct follower *follower = must_calloc(1, sizeof(*follower));

    if (sources->named.path)
        follower->lines = lines_begin(&sources->named);
    if (watched->request->wants_main_files)
        follower->main_files = lines_begin_main_files(&sources->shelf);
    return follower;
}

static bool skips_plain(const void *state)
{
    const struct follower *follower = state;

    return !follower->lines && !follower->main_files;
}

static void take_event(void *state, const struct watched *watched, const struct event *event)
{
    struct follower *follower = state;

    if (event->kind == EVENT_RESUME)
        tallier_take_holders(&follower->tallier, watched);
    if (follower->lines)
        lines_event(follower->lines, watched, event);
    if (follower->main_files)
        lines_event(follower->main_files, watched, event);
}

static void settled(void *state, const struct watched *watched, const struct settled_block *block)
{
    tallier_settle(&((struct follower *)state)->tallier, watched, block);
}

static void locate_failures(const struct watched *watched, struct space_model *space)
{
    for (size_t i = 0; i < space->failures.count; i++) {
        struct failure *failure = &space->failures.items[i];

        failure->site = locate_site(watched->locator, watched->process, failure->origin.stack);
    }
}

static void end(void *state, const struct watched *watched, struct process_model *process)
{
    struct follower *follower = state;

    if (!watched->process->blocks_known)
        tallier_take_holders(&follower->tallier, watched);

    struct holdings *holdings = tallier_finish(&follower->tallier, watched, process);
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_model *space = &process->spaces.items[i];

        space->sites = must_calloc(1, sizeof(*space->sites));
        make_tables(space->sites, watched, &holdings[i]);
        if (watched->request->wants_calls)
            make_calls(space->sites, watched, &holdings[i]);
        locate_failures(watched, space);
    }
    if (follower->lines)
        lines_end(follower->lines, watched, holdings, process);
    if (follower->main_files)
        lines_end(follower->main_files, watched, holdings, process);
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
    shelf_clear(&sources->shelf);
    free(sources);
}

const struct observer sites_observer = {
    .open = open_job,
    .begin = begin,
    .skips_plain = skips_plain,
    .event = take_event,
    .settled = settled,
    .end = end,
    .close = close_job,
};
