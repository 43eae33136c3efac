#include "trace/prescan.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "base/names.h"
#include "trace/feed.h"
#include "trace/late_ranks.h"
#include "trace/state.h"

struct seen_key {
    uint64_t key;
};

struct prescanner {
    struct prescan prescan;
    struct job job;
    struct late_ranks late_ranks;
    uint64_t last_us;
    struct map processes, slots; /* of struct known */
};

static bool is_new(struct map *map, uint64_t key)
{
    size_t before = map->count;

    MAP_INSERT(struct seen_key, map, key);
    return map->count > before;
}

static void see_state(struct prescanner *prescanner, uint32_t number, struct cursor note)
{
    struct process process = {.number = number};

    get_varint(&note);
    get_process(&note, &prescanner->job, &process);
    if (!note.failed && !prescanner->prescan.host)
        prescanner->prescan.host = must_strdup(process.host);
    late_ranks_apply(&prescanner->late_ranks, &process);

    struct rank_slot slot = {process.rank, process.assignment};
    if (!note.failed && (slot.rank != NO_RANK || *slot.assignment.role) &&
        is_new(&prescanner->slots, hash_bytes(&slot, sizeof(slot))))
        ARRAY_PUSH(prescanner->prescan.slots, slot);
    process_clear(&process);
}

/* Returns false if the section has no state note. */
static bool see_first_state(struct prescanner *prescanner, const struct stored_section *section)
{
    struct cursor ops = section->columns[COLUMN_OPS], notes = section->columns[COLUMN_NOTES];

    while (cursor_has_more(&ops) && cursor_has_more(&notes)) {
        uint64_t op = get_varint(&ops);

        if (op < OP_FIRST_NOTE)
            continue;
        struct cursor note = get_sized(&notes);
        if (op == NOTE_STATE) {
            see_state(prescanner, (uint32_t)section->process, note);
            return true;
        }
    }
    return false;
}

static void see_section(struct prescanner *prescanner, struct cursor *sections, uint64_t time_us)
{
    struct stored_section section = get_section(sections);
    struct cursor *columns = section.columns;

    if (sections->failed || !section.process || section.process > MAX_PROCESSES)
        return;
    while (cursor_has_more(&columns[COLUMN_TIME_STEPS]))
        time_us += get_varint(&columns[COLUMN_TIME_STEPS]);
    raise_to(&prescanner->last_us, time_us);
    if (!MAP_FIND(struct seen_key, &prescanner->processes, section.process) &&
        see_first_state(prescanner, &section))
        MAP_INSERT(struct seen_key, &prescanner->processes, section.process);
}

static void see_payload(struct prescanner *prescanner, struct payload *payload)
{
    if (cursor_has_more(&payload->job_record))
        get_job(&payload->job_record, &prescanner->job);
    while (cursor_has_more(&payload->sections))
        see_section(prescanner, &payload->sections, payload->start_us);
}

struct prescan prescan_trace(const struct trace_reader *reader)
{
    struct feed feed = feed_open(trace_reader_frames(reader));
    struct prescanner prescanner = {.late_ranks = late_ranks_read(feed.index)};
    struct losses ignored = {0};

    for (struct payload payload; feed_has_more(&feed);) {
        if (feed_take(&feed, &ignored, &payload))
            see_payload(&prescanner, &payload);
    }
    prescanner.prescan.start_unix_us = prescanner.job.start_unix_us;
    prescanner.prescan.end_unix_us = prescanner.job.start_unix_us + prescanner.last_us;
    feed_close(&feed);
    map_clear(&prescanner.processes);
    map_clear(&prescanner.slots);
    late_ranks_clear(&prescanner.late_ranks);
    job_clear(&prescanner.job);
    return prescanner.prescan;
}

void prescan_clear(struct prescan *prescan)
{
    free(prescan->host);
    free(prescan->slots.items);
}
