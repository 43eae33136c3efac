#include "collect/translate.h"

#include "collect/blocks.h"
#include "collect/mappings.h"
#include "collect/members.h"
#include "collect/spaces.h"

#define BLOCKS_WORTH_PREFETCHING 1024
#define SHORT_RUN_WORDS 8 /* threads that run side by side take turns about this often */
#define PREFETCHED_RECORDS 32
#define PREFETCHED_WORDS 160 /* of the spool, which another core has written */

HOT struct block_table *host_blocks(struct tracked *process)
{
    return &process->address_spaces.items[HOST_SPACE].blocks;
}

static void free_host_block(struct collector *collector, struct tracked *process, uint64_t address,
                            uint64_t intent)
{
    free_block(collector, process, host_blocks(process),
               find_block(host_blocks(process), address, intent));
}

/* The same for a plain free, with one search of the table. */
HOT void translate_free(struct collector *collector, struct tracked *process, uint64_t address)
{
    struct block_table *blocks = host_blocks(process);
    uint32_t *link = blocks->count ? block_table_link(blocks, address) : NULL;

    if (link && *link) {
        uint64_t distance = retire(collector, process, &blocks->slots[*link]);

        block_table_unlink(blocks, link);
        write_free(&collector->writer, &process->stream, distance);
    }
}

HOT bool translate_malloc(struct collector *collector, const struct tracked_lane *lane,
                          const uint64_t *record, uint64_t stack)
{
    struct tracked *process = lane->process;
    struct new_block made = {
        .address = record[1], .size = record[2], .origin = origin_in(lane, stack)};

    if (!made.address)
        return false;
    make_block(collector, process, host_blocks(process), made);
    write_thread(&collector->writer, &process->stream, lane->thread);
    write_host_alloc(&collector->writer, &process->stream, made.size, made.origin);
    return true;
}

static bool translate_realloc(struct collector *collector, const struct tracked_lane *lane,
                              const uint64_t *record)
{
    struct tracked *process = lane->process;
    struct block_table *blocks = host_blocks(process);
    struct new_block made = {
        .address = record[1], .size = record[2], .origin = origin_in(lane, record[5])};
    uint64_t old_address = record[3], intent = record[4];

    if (!made.address) {
        free_host_block(collector, process, old_address, intent);
        return true;
    }
    if (made.address != old_address)
        free_host_block(collector, process, made.address, ANY_BLOCK);

    struct live_block *old = find_block(blocks, old_address, intent);
    if (!old)
        return translate_malloc(collector, lane, record, record[5]);

    uint64_t distance = retire(collector, process, old);
    block_table_remove(blocks, old);
    make_block(collector, process, blocks, made);
    write_thread(&collector->writer, &process->stream, lane->thread);
    write_host_replace(&collector->writer, &process->stream, distance, made.size, made.origin);
    return true;
}

static bool write_mark(struct collector *collector, struct tracked_lane *lane, enum op op,
                       const char *text)
{
    write_whereabouts(collector, lane);

    struct buffer *note = begin_note(&collector->writer);
    if (text)
        put_text(note, text);
    write_note(&collector->writer, &lane->process->stream, op);
    return true;
}

static void write_gpu_time(struct collector *collector, struct tracked *process, uint64_t mark,
                           uint64_t ns)
{
    struct buffer *note = begin_note(&collector->writer);
    uint64_t origin_ns = collector->shared->clock.origin_ns;

    put_varint(note, mark);
    put_varint(note, ns > origin_ns ? (ns - origin_ns) / 1000 : 0);
    write_note(&collector->writer, &process->stream, NOTE_GPU_REACHED);
}

static void write_update(struct collector *collector, struct tracked_lane *lane, bool begins_round)
{
    ledger_update(&lane->process->ledger, begins_round);
    write_whereabouts(collector, lane);
    put_varint(begin_note(&collector->writer), begins_round);
    write_note(&collector->writer, &lane->process->stream, NOTE_UPDATE);
}

static bool translate_rare(struct collector *collector, struct tracked_lane *lane,
                           const uint64_t *record, const char *text)
{
    struct process *ledger = &lane->process->ledger;

    switch (spool_kind_of(record[0])) {
    case SPOOL_REALLOC:
        return translate_realloc(collector, lane, record);
    case SPOOL_MALLOC_AT:
        return translate_malloc(collector, lane, record, record[3]);
    case SPOOL_TEXT:
        return translate_text(collector, lane->process, record, text);
    case SPOOL_FRAME:
        return translate_frame(collector, lane->process, record);
    case SPOOL_UPDATE:
        write_update(collector, lane, record[1] != 0);
        return true;
    case SPOOL_DEVICE:
        translate_device(collector, lane->process, record);
        return true;
    case SPOOL_THREAD:
        lane->thread = (uint32_t)record[1];
        lane->gpu_mark = lane->range = lane->unlisted_ranges = 0;
        return true;
    case SPOOL_ALLOC:
    case SPOOL_RELEASE:
    case SPOOL_FAILURE:
    case SPOOL_PLACE:
    case SPOOL_GAUGE:
        return translate_in_space(collector, lane, record, text);
    case SPOOL_MAP:
    case SPOOL_UNMAP_INTENT:
    case SPOOL_UNMAPPED:
    case SPOOL_REMAPPED:
        return translate_mapping(collector, lane, record);
    case SPOOL_NOTICE:
        write_notice(collector, lane->process, record[1] != 0, text);
        return true;
    case SPOOL_GPU_MARK:
        lane->gpu_mark = record[1];
        return true;
    case SPOOL_GPU_REACHED:
        write_gpu_time(collector, lane->process, record[1], record[2]);
        return true;
    case SPOOL_STEP_BEGIN:
        if (ledger->step_count == UINT32_MAX)
            return false;
        ledger->step_count++;
        ledger->in_step = true;
        return write_mark(collector, lane, NOTE_STEP_BEGIN, text);
    case SPOOL_STEP_END:
        if (ledger->in_step)
            write_mark(collector, lane, NOTE_STEP_END, NULL);
        ledger->in_step = false;
        lane->gpu_mark = 0;
        return true;
    case SPOOL_RANGE_PUSH:
        enter_range(collector, lane, text);
        return write_mark(collector, lane, NOTE_RANGE_PUSH, text);
    case SPOOL_RANGE_POP:
        leave_range(lane);
        return write_mark(collector, lane, NOTE_RANGE_POP, NULL);
    default:
        return false;
    }
}

/* Returns the record's length in words, or 0 if it makes no sense. The record is copied first, so
 * that it cannot change between being checked and being used. */
static size_t translate_other(struct collector *collector, struct tracked_lane *lane,
                              struct record_run run, uint64_t first_word)
{
    unsigned kind = spool_kind_of(first_word);
    size_t words = spool_fixed_words(kind);
    uint64_t record[8] = {first_word};
    char text[SPOOL_MAX_TEXT + 1];

    if (!words || words > (size_t)(run.end - run.at))
        return 0;
    memcpy(record + 1, run.at + 1, (words - 1) * sizeof(uint64_t));
    text[0] = '\0';
    if (kind >= SPOOL_FIRST_WITH_TEXT)
        words = spool_copy_text(run, words, text);
    return words && translate_rare(collector, lane, record, text) ? words : 0;
}

/* A table of many blocks misses the cache at almost every event, so the misses of the next few
 * records are started together. Returns the end of those. */
static const uint64_t *prefetch_blocks(struct tracked *process, struct record_run run,
                                       uint64_t last_stamp)
{
    if (host_blocks(process)->count < BLOCKS_WORTH_PREFETCHING)
        return run.end;
    for (int left = PREFETCHED_RECORDS; left && run.end - run.at >= 3; left--) {
        unsigned kind = spool_kind_of(run.at[0]);

        if ((kind != SPOOL_MALLOC && kind != SPOOL_FREE) || spool_stamp_of(run.at[0]) > last_stamp)
            break;
        block_table_prefetch(host_blocks(process), run.at[1]);
        __builtin_prefetch(run.at + PREFETCHED_WORDS);
        run.at += kind == SPOOL_MALLOC ? 3 : 2;
    }
    return run.at;
}

void translate_run(struct collector *collector, struct tracked_lane *lane, struct record_run run,
                   uint64_t last_stamp)
{
    struct tracked *process = lane->process;
    const uint64_t *start = run.at, *prefetched = start + SHORT_RUN_WORDS;

    process->changed = true;
    do {
        uint64_t first_word = run.at[0];
        uint64_t stamp = spool_stamp_of(first_word);
        size_t room = (size_t)(run.end - run.at), words;

        if (stamp > last_stamp && run.at != start)
            break;
        if (run.at >= prefetched)
            prefetched = prefetch_blocks(process, run, last_stamp);
        process->last_stamp = stamp < last_stamp ? stamp : last_stamp;
        collector_move_to(collector, process->last_stamp);
        if (spool_kind_of(first_word) == SPOOL_MALLOC && room >= 3) {
            words = translate_malloc(collector, lane, run.at, 0) ? 3 : 0;
        } else if (spool_kind_of(first_word) == SPOOL_FREE && room >= 2) {
            translate_free(collector, process, run.at[1]);
            words = 2;
        } else {
            words = translate_other(collector, lane, run, first_word);
        }
        if (!words) {
            process->spool.damaged = true;
            break;
        }
        run.at += words;
    } while (run.at != run.end && !trace_writer_is_full(&collector->writer));
    process->last_us = collector->writer.now_us;
    lane->position.offset += (uint32_t)(run.at - start);
}
