#include "trace/prescan.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "base/names.h"
#include "trace/feed.h"
#include "trace/late_ranks.h"
#include "trace/state.h"

struct known {
    uint64_t key;
};

struct surveyor {
    struct prescan prescan;
    struct job job;
    struct late_ranks late_ranks;
    uint64_t last_us;
    struct map processes, seats; /* of struct known */
};

static bool is_new(struct map *map, uint64_t key)
{
    size_t before = map->count;

    MAP_INSERT(struct known, map, key);
    return map->count > before;
}

static void see_state(struct surveyor *surveyor, uint32_t number, struct cursor note)
{
    struct process process = {.number = number};

    get_varint(&note);
    get_process(&note, &surveyor->job, &process);
    if (!note.failed && !surveyor->prescan.host)
        surveyor->prescan.host = must_strdup(process.host);
    late_ranks_apply(&surveyor->late_ranks, &process);

    struct seat seat = {process.rank, process.assignment};
    if (!note.failed && (seat.rank != NO_RANK || *seat.assignment.role) &&
        is_new(&surveyor->seats, hash_bytes(&seat, sizeof(seat))))
        ARRAY_PUSH(surveyor->prescan.seats, seat);
    process_clear(&process);
}

/* Returns false if the section has none. */
static bool see_first_state(struct surveyor *surveyor, const struct section *section)
{
    struct cursor ops = section->columns[COLUMN_OPS], notes = section->columns[COLUMN_NOTES];

    while (cursor_has_more(&ops) && cursor_has_more(&notes)) {
        uint64_t op = get_varint(&ops);

        if (op < OP_FIRST_NOTE)
            continue;
        struct cursor note = get_sized(&notes);
        if (op == NOTE_STATE) {
            see_state(surveyor, (uint32_t)section->process, note);
            return true;
        }
    }
    return false;
}

static void see_section(struct surveyor *surveyor, struct cursor *sections, uint64_t time_us)
{
    struct section section = get_section(sections);
    struct cursor *columns = section.columns;

    if (sections->failed || !section.process || section.process > MAX_PROCESSES)
        return;
    while (cursor_has_more(&columns[COLUMN_TIME_STEPS]))
        time_us += get_varint(&columns[COLUMN_TIME_STEPS]);
    raise_to(&surveyor->last_us, time_us);
    if (!MAP_FIND(struct known, &surveyor->processes, section.process) &&
        see_first_state(surveyor, &section))
        MAP_INSERT(struct known, &surveyor->processes, section.process);
}

static void see_payload(struct surveyor *surveyor, struct payload *payload)
{
    if (cursor_has_more(&payload->job_record))
        get_job(&payload->job_record, &surveyor->job);
    while (cursor_has_more(&payload->sections))
        see_section(surveyor, &payload->sections, payload->start_us);
}

struct prescan prescan_trace(const struct trace_reader *reader)
{
    struct feed feed = feed_open(trace_reader_frames(reader));
    struct surveyor surveyor = {.late_ranks = late_ranks_read(feed.index)};
    struct losses ignored = {0};

    for (struct payload payload; feed_has_more(&feed);) {
        if (feed_take(&feed, &ignored, &payload))
            see_payload(&surveyor, &payload);
    }
    surveyor.prescan.start_unix_us = surveyor.job.start_unix_us;
    surveyor.prescan.end_unix_us = surveyor.job.start_unix_us + surveyor.last_us;
    feed_close(&feed);
    map_clear(&surveyor.processes);
    map_clear(&surveyor.seats);
    late_ranks_clear(&surveyor.late_ranks);
    job_clear(&surveyor.job);
    return surveyor.prescan;
}

void prescan_clear(struct prescan *prescan)
{
    free(prescan->host);
    free(prescan->seats.items);
}
