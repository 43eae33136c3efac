#include "trace/reader.h"

#include <stdlib.h>

#include "base/files.h"
#include "base/heap.h"
#include "trace/frame.h"
#include "trace/losses.h"
#include "trace/replay.h"
#include "trace/state.h"

#define MAX_SECTIONS (1 << 16)
#define MAX_DESCRIPTION_BYTES (1 << 30)

struct known_process {
    uint64_t number;
    struct replay *replay; /* NULL once it has ended */
};

struct trace_reader {
    struct frame_index index;
    size_t next_frame;
    struct read_meter *meter; /* or NULL */
    uint64_t expected_sequence;
    bool settled;

    ZSTD_DCtx *decompressor;
    struct buffer frame, payload;
    struct cursor job_record; /* takes effect after the frame's events */
    ARRAY(struct section_reader) sections;
    struct heap by_time; /* of sections */
    uint64_t now_us;

    struct replay_context context;
    struct map processes;
    struct replay *owing, *ended;
    ARRAY(struct replay *) unfinished; /* still open where the trace ends, the first one last */
    bool frames_done, done;

    bool owes_gap, after_gap;
    uint64_t sound_peaks[MAX_SPACES]; /* the job's; after a gap, replay can overstate them */
    struct losses losses;
    struct trace_outcome outcome;
};

struct trace_reader *trace_reader_open(struct frame_index *index)
{
    struct trace_reader *reader = must_calloc(1, sizeof(*reader));

    reader->index = *index;
    reader->expected_sequence = index->first_kept;
    reader->decompressor = ZSTD_createDCtx();
    if (!reader->decompressor)
        out_of_memory();
    reader->context.job = &reader->outcome.job;
    reader->context.after_wrap = reader->outcome.wrapped = index->first_kept > 0;
    reader->losses.stray_bytes = index->unfinished ? 0 : index->stray_bytes;
    reader->losses.still_growing = index->still_growing;
    reader->outcome.complete = true;
    *index = (struct frame_index){0};
    return reader;
}

struct trace_reader *trace_reader_preview(const struct trace_reader *reader)
{
    struct frame_index index = reader->index;

    memset(&index.fds, 0, sizeof(index.fds));
    memset(&index.frames, 0, sizeof(index.frames));
    for (size_t i = 0; i < reader->index.frames.count; i++)
        ARRAY_PUSH(index.frames, reader->index.frames.items[i]);

    struct trace_reader *preview = trace_reader_open(&index);
    preview->meter = reader->meter;
    return preview;
}

void trace_reader_meter(struct trace_reader *reader, struct read_meter *meter)
{
    reader->meter = meter;
}

const struct frame_index *trace_reader_frames(const struct trace_reader *reader)
{
    return &reader->index;
}

void trace_reader_skim(struct trace_reader *reader)
{
    reader->context.skims = true;
}

void trace_reader_give_job_pss(struct trace_reader *reader)
{
    reader->context.gives_job_pss = true;
}

void trace_reader_add_loss(struct trace_reader *reader, char *warning)
{
    reader->outcome.complete = false;
    ARRAY_PUSH(reader->outcome.warnings, warning);
}

static void keep_sound_peaks(struct trace_reader *reader)
{
    const struct job *job = &reader->outcome.job;

    for (size_t i = 0; i < job->spaces.count; i++)
        reader->sound_peaks[i] = job->spaces.items[i].peak_bytes;
}

static void restore_sound_peaks(struct trace_reader *reader)
{
    struct job *job = &reader->outcome.job;

    for (size_t i = 0; reader->after_gap && i < job->spaces.count; i++)
        job->spaces.items[i].peak_bytes = reader->sound_peaks[i];
}

static void enter_gap(struct trace_reader *reader)
{
    if (reader->after_gap)
        return;
    keep_sound_peaks(reader);
    reader->after_gap = reader->owes_gap = true;
    reader->context.after_wrap = false;
    reader->losses.first_gap_us = reader->now_us;
}

static void miss_frames(struct trace_reader *reader, uint64_t count)
{
    reader->losses.missing_frames += count;
    enter_gap(reader);
}

static void refuse_the_rest(struct trace_reader *reader, const char *limit)
{
    reader->losses.limit_passed = limit;
    reader->next_frame = reader->index.frames.count;
    reader->by_time.entries.count = 0;
}

/* NULL if the process has ended: checkpoints repeat those. */
static struct replay *find_replay(struct trace_reader *reader, uint32_t number)
{
    struct known_process *known = MAP_FIND(struct known_process, &reader->processes, number);

    if (!known) {
        known = MAP_INSERT(struct known_process, &reader->processes, number);
        known->replay = must_calloc(1, sizeof(struct replay));
        known->replay->process.ledger.number = number;
    }
    return known->replay;
}

static void add_section(struct trace_reader *reader, struct cursor *payload, uint64_t start_us)
{
    struct section_reader section = {.time_us = start_us};
    uint64_t number = get_varint(payload);
    uint64_t position = get_varint(payload);

    for (uint64_t i = 0, count = get_varint(payload); i < count && !payload->failed; i++) {
        struct cursor column = get_sized(payload);
        if (i < COLUMN_COUNT)
            section.columns[i] = column;
    }
    if (!payload->failed && (number > MAX_PROCESSES || reader->sections.count == MAX_SECTIONS)) {
        reader->losses.limit_passed = "processes";
        cursor_fail(payload);
    }
    if (payload->failed || !number)
        return;

    struct replay *replay = section.replay = find_replay(reader, (uint32_t)number);
    if (!replay)
        return;
    if (replay->last_frame == reader->next_frame) {
        cursor_fail(payload);
        return;
    }
    if (replay->begun && position != replay->next_section) {
        replay_lose_step(replay);
        reader->context.senseless |= !reader->after_gap;
    }
    replay->last_frame = reader->next_frame;
    replay->next_section = position + 1;
    ARRAY_PUSH(reader->sections, section);
}

static void open_payload(struct trace_reader *reader)
{
    buffer_reserve(&reader->payload, COLUMN_SLACK);
    memset(reader->payload.bytes + reader->payload.size, 0, COLUMN_SLACK);

    struct cursor payload = cursor_over(reader->payload.bytes, reader->payload.size);
    uint64_t start_us = get_at_most(&payload, INT64_MAX);

    if (start_us > reader->now_us)
        reader->now_us = start_us;
    if (reader->outcome.wrapped && !reader->outcome.kept_from_us)
        reader->outcome.kept_from_us = start_us;
    reader->job_record = get_sized(&payload);
    reader->sections.count = 0;
    while (cursor_has_more(&payload))
        add_section(reader, &payload, reader->now_us);
    reader->context.senseless |= payload.failed;
    for (size_t i = 0; i < reader->sections.count; i++) {
        struct section_reader *section = &reader->sections.items[i];
        if (section_next_run(&reader->context, section))
            heap_push(&reader->by_time, section->time_us, section);
    }
    if (reader->losses.limit_passed)
        refuse_the_rest(reader, reader->losses.limit_passed);
}

static bool read_frame(struct trace_reader *reader, const struct indexed_frame *frame)
{
    buffer_reserve(&reader->frame, frame->size + 1);
    reader->frame.size = read_at(frame->fd, reader->frame.bytes, frame->size, frame->offset);
    return reader->frame.size == frame->size &&
           frame_decompress(reader->decompressor, reader->frame.bytes, frame->size, MAX_FRAME_SIZE,
                            &reader->payload);
}

static void load_frame(struct trace_reader *reader)
{
    const struct indexed_frame *frame = &reader->index.frames.items[reader->next_frame++];
    bool last = reader->next_frame == reader->index.frames.count;

    if (reader->meter) {
        reader->meter->passes += reader->next_frame == 1;
        reader->meter->percent =
            (unsigned)(100 * (reader->next_frame - 1) / reader->index.frames.count);
    }
    if (frame->sequence < reader->expected_sequence) {
        reader->losses.stray_bytes += LABEL_SIZE + frame->size;
        return;
    }
    if (frame->size > ZSTD_compressBound(MAX_FRAME_SIZE)) {
        refuse_the_rest(reader, "the size of a frame");
        return;
    }

    bool sound = read_frame(reader, frame);
    if (!sound && last && reader->index.still_growing)
        return;
    if (frame->sequence > reader->expected_sequence)
        miss_frames(reader, frame->sequence - reader->expected_sequence);
    reader->expected_sequence = frame->sequence + 1;
    reader->settled = frame->flags & LABEL_SETTLED;
    reader->losses.oversize |= (frame->flags & LABEL_OVERSIZE) != 0;
    if (sound) {
        open_payload(reader);
        return;
    }
    /* One flipped bit can claim a huge size, so that costs only this frame. */
    unsigned long long claimed = ZSTD_getFrameContentSize(reader->frame.bytes, reader->frame.size);
    reader->losses.frame_too_large |= claimed > MAX_FRAME_SIZE && claimed < ZSTD_CONTENTSIZE_ERROR;
    miss_frames(reader, 1);
}

static void apply_job_record(struct trace_reader *reader)
{
    if (!cursor_has_more(&reader->job_record))
        return;
    restore_sound_peaks(reader);
    get_job(&reader->job_record, &reader->outcome.job);
    keep_sound_peaks(reader);
    reader->context.senseless |= reader->job_record.failed;
    reader->job_record = (struct cursor){0};
}

static int by_number_downwards(const void *left, const void *right)
{
    uint32_t a = (*(struct replay *const *)left)->process.ledger.number;
    uint32_t b = (*(struct replay *const *)right)->process.ledger.number;
    return (a < b) - (a > b);
}

static void list_unfinished(struct trace_reader *reader)
{
    MAP_FOR_EACH(struct known_process, known, &reader->processes) {
        if (known->replay && known->replay->begun)
            ARRAY_PUSH(reader->unfinished, known->replay);
        else if (known->replay)
            reader->context.senseless |= !reader->after_gap;
    }
    if (reader->unfinished.count)
        qsort(reader->unfinished.items, reader->unfinished.count, sizeof(struct replay *),
              by_number_downwards);
    reader->frames_done = true;
}

static void conclude(struct trace_reader *reader)
{
    restore_sound_peaks(reader);
    reader->losses.senseless = reader->context.senseless;
    reader->losses.cut =
        !reader->settled && !reader->index.still_growing && !reader->losses.limit_passed;
    losses_explain(&reader->losses, &reader->outcome);
    reader->done = true;
}

static void end_process(struct trace_reader *reader, struct replay *replay)
{
    const struct process *ledger = &replay->process.ledger;

    if (replay->mode == REPLAY_RESTORING)
        replay_lose_step(replay);
    if (replay->process.damaged)
        reader->context.senseless |= !reader->after_gap && reader->settled;
    for (size_t i = 0; i < ledger->spaces.count; i++) {
        const struct space *space = &ledger->spaces.items[i];
        if (space->peak.bytes > reader->sound_peaks[space->job_space])
            reader->sound_peaks[space->job_space] = space->peak.bytes;
    }
    losses_add_process(&reader->losses, ledger);
    MAP_INSERT(struct known_process, &reader->processes, ledger->number)->replay = NULL;
    reader->ended = replay;
}

/* Gives the next of the events that a state note has left owing. */
static bool pay_debt(struct trace_reader *reader, struct event *event)
{
    struct replay *replay = reader->owing;

    *event = (struct event){.time_us = reader->now_us, .process = &replay->process};
    if (replay->owes_begin) {
        replay->owes_begin = false;
        event->kind = EVENT_PROCESS_BEGIN;
        return true;
    }
    if (replay->owes_resume) {
        replay->owes_resume = false;
        replay->process.blocks_known = true;
        event->kind = EVENT_RESUME;
        return true;
    }
    reader->owing = NULL;
    if (!replay->owes_end)
        return false;
    end_process(reader, replay);
    event->kind = EVENT_PROCESS_END;
    return true;
}

/* After one or more ops of the earliest section. */
static void move_on(struct trace_reader *reader, struct section_reader *section)
{
    if (section->replay->owes_end ||
        (!section->run_left && !section_next_run(&reader->context, section)))
        heap_pop(&reader->by_time);
    else if (section->time_us != reader->by_time.entries.items[0].key)
        heap_rekey(&reader->by_time, section->time_us);
}

static bool next_in_frame(struct trace_reader *reader, struct event *event)
{
    struct section_reader *section = reader->by_time.entries.items[0].item;
    struct replay *replay = section->replay;
    bool filled = section_apply_op(&reader->context, section, event);

    event->time_us = reader->now_us = section->time_us;
    event->process = &replay->process;
    event->thread = section->thread;
    move_on(reader, section);
    if (filled) {
        event->gpu_mark = section->gpu_mark;
        section->gpu_mark = 0;
        return true;
    }

    if (replay->owes_begin || replay->owes_resume || replay->owes_end)
        reader->owing = replay;
    if (reader->context.senseless)
        enter_gap(reader);
    if (reader->context.description_bytes > MAX_DESCRIPTION_BYTES)
        refuse_the_rest(reader, "the size of its commands and names");
    return false;
}

bool trace_reader_next(struct trace_reader *reader, struct event *event)
{
    if (reader->ended) {
        replay_free(&reader->outcome.job, reader->ended);
        reader->ended = NULL;
    }
    while (!reader->done) {
        if (reader->owing) {
            if (pay_debt(reader, event))
                return true;
        } else if (reader->owes_gap) {
            reader->owes_gap = false;
            *event = (struct event){.kind = EVENT_GAP, .time_us = reader->now_us};
            return true;
        } else if (reader->by_time.entries.count) {
            if (next_in_frame(reader, event))
                return true;
        } else if (!reader->frames_done) {
            apply_job_record(reader);
            if (reader->next_frame < reader->index.frames.count)
                load_frame(reader);
            else
                list_unfinished(reader);
        } else if (reader->unfinished.count) {
            reader->owing = reader->unfinished.items[--reader->unfinished.count];
            reader->owing->owes_end = true;
        } else {
            conclude(reader);
        }
    }
    return false;
}

bool trace_reader_burst(struct trace_reader *reader, const struct replayed_process *process,
                        uint64_t most, struct burst *burst)
{
    if (reader->owing || reader->owes_gap || !reader->by_time.entries.count)
        return false;

    struct section_reader *section = reader->by_time.entries.items[0].item;
    uint64_t until_us = heap_second_key(&reader->by_time);
    if (&section->replay->process != process)
        return false;
    section_take_burst(&reader->context, section, until_us < INT64_MAX ? until_us : INT64_MAX, most,
                       burst);
    if (!burst->count)
        return false;
    reader->now_us = burst->events[burst->count - 1].time_us;
    move_on(reader, section);
    return true;
}

const struct trace_outcome *trace_reader_outcome(const struct trace_reader *reader)
{
    return &reader->outcome;
}

void trace_reader_close(struct trace_reader *reader)
{
    if (reader->ended)
        replay_free(&reader->outcome.job, reader->ended);
    MAP_FOR_EACH(struct known_process, known, &reader->processes) {
        if (known->replay)
            replay_free(&reader->outcome.job, known->replay);
    }
    for (size_t i = 0; i < reader->outcome.warnings.count; i++)
        free(reader->outcome.warnings.items[i]);
    free(reader->outcome.warnings.items);
    job_clear(&reader->outcome.job);
    losses_clear(&reader->losses);
    map_clear(&reader->processes);
    free(reader->unfinished.items);
    free(reader->by_time.entries.items);
    free(reader->sections.items);
    free(reader->context.text);
    buffer_clear(&reader->frame);
    buffer_clear(&reader->payload);
    ZSTD_freeDCtx(reader->decompressor);
    frame_index_clear(&reader->index);
    free(reader);
}
