#include "trace/survey.h"

#include <stdlib.h>

#include "base/files.h"
#include "base/names.h"
#include "trace/format.h"
#include "trace/frame.h"
#include "trace/state.h"

struct known {
    uint64_t key;
};

struct surveyor {
    struct survey survey;
    struct job job;
    uint64_t last_us;
    struct map processes, seats; /* of struct known */
};

static bool is_new(struct map *map, uint64_t key)
{
    size_t before = map->count;

    MAP_INSERT(struct known, map, key);
    return map->count > before;
}

static void see_state(struct surveyor *surveyor, struct cursor note)
{
    struct process process = {0};

    get_varint(&note);
    get_process(&note, &surveyor->job, &process);
    if (!note.failed && !surveyor->survey.host)
        surveyor->survey.host = must_strdup(process.host);

    struct seat seat = {process.rank, process.assignment};
    if (!note.failed && (seat.rank != NO_RANK || *seat.assignment.role) &&
        is_new(&surveyor->seats, hash_bytes(&seat, sizeof(seat))))
        ARRAY_PUSH(surveyor->survey.seats, seat);
    process_clear(&process);
}

/* Returns false if the section has none. */
static bool see_first_state(struct surveyor *surveyor, struct cursor ops, struct cursor notes)
{
    while (cursor_has_more(&ops) && cursor_has_more(&notes)) {
        uint64_t op = get_varint(&ops);

        if (op < OP_FIRST_NOTE)
            continue;
        struct cursor note = get_sized(&notes);
        if (op == NOTE_STATE) {
            see_state(surveyor, note);
            return true;
        }
    }
    return false;
}

static void see_section(struct surveyor *surveyor, struct cursor *payload, uint64_t time_us)
{
    struct cursor columns[COLUMN_COUNT] = {0};
    uint64_t number = get_varint(payload);

    get_varint(payload);
    for (uint64_t i = 0, count = get_varint(payload); i < count && !payload->failed; i++) {
        struct cursor column = get_sized(payload);
        if (i < COLUMN_COUNT)
            columns[i] = column;
    }
    if (payload->failed || !number || number > MAX_PROCESSES)
        return;
    while (cursor_has_more(&columns[COLUMN_TIME_STEPS]))
        time_us += get_varint(&columns[COLUMN_TIME_STEPS]);
    if (time_us > surveyor->last_us)
        surveyor->last_us = time_us;
    if (!MAP_FIND(struct known, &surveyor->processes, number) &&
        see_first_state(surveyor, columns[COLUMN_OPS], columns[COLUMN_NOTES]))
        MAP_INSERT(struct known, &surveyor->processes, number);
}

static void see_payload(struct surveyor *surveyor, struct cursor payload)
{
    uint64_t start_us = get_at_most(&payload, INT64_MAX);
    struct cursor job_record = get_sized(&payload);

    if (cursor_has_more(&job_record))
        get_job(&job_record, &surveyor->job);
    while (cursor_has_more(&payload))
        see_section(surveyor, &payload, start_us);
}

struct survey survey_trace(const struct trace_reader *reader)
{
    const struct frame_index *index = trace_reader_frames(reader);
    struct surveyor surveyor = {0};
    struct buffer bytes = {0}, payload = {0};
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();

    if (!decompressor)
        out_of_memory();
    for (size_t i = 0; i < index->frames.count; i++) {
        const struct indexed_frame *frame = &index->frames.items[i];

        if (frame->size > ZSTD_compressBound(MAX_FRAME_SIZE))
            break;
        buffer_reserve(&bytes, frame->size + 1);
        if (read_at(frame->fd, bytes.bytes, frame->size, frame->offset) == frame->size &&
            frame_decompress(decompressor, bytes.bytes, frame->size, MAX_FRAME_SIZE, &payload))
            see_payload(&surveyor, cursor_over(payload.bytes, payload.size));
    }
    surveyor.survey.start_unix_us = surveyor.job.start_unix_us;
    surveyor.survey.end_unix_us = surveyor.job.start_unix_us + surveyor.last_us;
    ZSTD_freeDCtx(decompressor);
    buffer_clear(&bytes);
    buffer_clear(&payload);
    map_clear(&surveyor.processes);
    map_clear(&surveyor.seats);
    job_clear(&surveyor.job);
    return surveyor.survey;
}

void survey_clear(struct survey *survey)
{
    free(survey->host);
    free(survey->seats.items);
}
