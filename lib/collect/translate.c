#include "collect/translate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "trace/state.h"

#define NO_SPACE (-1)
#define HOT static inline __attribute__((always_inline))

_Static_assert(SPOOL_MAX_TEXT + sizeof("pool:") <= MAX_NAME_SIZE, "a pool's name may not fit");

/* Takes a block out of the ledger, and returns its distance. The caller sees to its map entry. */
HOT uint64_t retire(struct collector *collector, struct tracked *process,
                    const struct live_block *live)
{
    const struct block *block = &live->block;

    if (block->id > process->last_journaled_block)
        process->births.items[block->id - process->last_journaled_block - 1].address = 0;
    else
        ARRAY_PUSH(process->deaths, (struct block_place){live->address, block->space});
    ledger_free(&collector->job, &process->ledger, block, collector->writer.now_us);
    return process->ledger.last_block - block->id;
}

/* The block at this address, unless it was made after the intent to free it. Then another thread
 * has got the address in the meantime, and that ended the block that was meant. */
HOT struct live_block *find_block(struct map *blocks, uint64_t address, uint64_t intent)
{
    struct live_block *live = MAP_FIND(struct live_block, blocks, address);
    return live && live->stamp <= intent ? live : NULL;
}

HOT void free_block(struct collector *collector, struct tracked *process, struct map *blocks,
                    uint64_t address, uint64_t intent)
{
    struct live_block *live = find_block(blocks, address, intent);

    if (live) {
        write_free(&collector->writer, &process->stream, retire(collector, process, live));
        MAP_REMOVE(blocks, live);
    }
}

/* An address that is given out again ends the block that was there. */
HOT const struct block *make_block(struct collector *collector, struct tracked *process,
                                   struct map *blocks, uint16_t space, const uint64_t fields[2])
{
    struct live_block *live = MAP_INSERT(struct live_block, blocks, fields[0]);

    if (live->block.id)
        write_free(&collector->writer, &process->stream, retire(collector, process, live));
    live->stamp = process->last_stamp;
    live->block.address = fields[0];
    live->block.size = fields[1];
    live->block.space = space;
    ledger_make(&collector->job, &process->ledger, &live->block, collector->writer.now_us);
    ARRAY_PUSH(process->births, (struct block_place){fields[0], space});
    return &live->block;
}

HOT bool translate_malloc(struct collector *collector, const struct tracked_lane *lane,
                          const uint64_t *record)
{
    struct tracked *process = lane->process;
    uint64_t fields[2] = {record[1], record[2]};

    if (!fields[0])
        return false;
    make_block(collector, process, &process->address_spaces.items[HOST_SPACE].blocks, HOST_SPACE,
               fields);
    write_thread(&collector->writer, &process->stream, lane->thread);
    write_host_alloc(&collector->writer, &process->stream, fields[1]);
    return true;
}

static bool translate_realloc(struct collector *collector, const struct tracked_lane *lane,
                              const uint64_t *record)
{
    struct tracked *process = lane->process;
    struct map *blocks = tracked_blocks(process, HOST_SPACE);
    uint64_t fields[2] = {record[1], record[2]}, old_address = record[3], intent = record[4];

    if (!fields[0]) {
        free_block(collector, process, blocks, old_address, intent);
        return true;
    }
    if (fields[0] != old_address)
        free_block(collector, process, blocks, fields[0], UINT64_MAX);

    struct live_block *old = find_block(blocks, old_address, intent);
    if (!old)
        return translate_malloc(collector, lane, record);

    uint64_t distance = retire(collector, process, old);
    MAP_REMOVE(blocks, old);
    make_block(collector, process, blocks, HOST_SPACE, fields);
    write_thread(&collector->writer, &process->stream, lane->thread);
    write_host_replace(&collector->writer, &process->stream, distance, fields[1]);
    return true;
}

static void write_space(struct collector *collector, struct tracked *process, int space)
{
    put_space_name(begin_note(&collector->writer), &process->ledger, (size_t)space);
    write_note(&collector->writer, &process->stream, NOTE_SPACE);
}

/* The first space whose name starts with `length` bytes of this one. */
static int find_space(const struct tracked *process, const char *name, size_t length)
{
    for (size_t i = 0; i < process->ledger.spaces.count; i++) {
        if (strncmp(process->ledger.spaces.items[i].name, name, length) == 0)
            return (int)i;
    }
    return NO_SPACE;
}

/* Writes a space's name. Returns false for what is no space. */
static bool name_space(char name[MAX_NAME_SIZE], uint64_t word, const char *text)
{
    switch (word >> 32) {
    case SPOOL_HOST:
        return snprintf(name, MAX_NAME_SIZE, "host");
    case SPOOL_CUDA:
        return snprintf(name, MAX_NAME_SIZE, "cuda:%" PRIu32, (uint32_t)word);
    case SPOOL_POOL:
        return snprintf(name, MAX_NAME_SIZE, "pool:%s", text);
    default:
        return false;
    }
}

/* NO_SPACE if the trace has no room for another. */
static int open_space(struct collector *collector, struct tracked *process, const char *name)
{
    int space = find_space(process, name, MAX_NAME_SIZE);

    if (space != NO_SPACE)
        return space;
    if (!job_has_room_for(&collector->job, name)) {
        process->refused_events++;
        return NO_SPACE;
    }
    space = process_add_space(&collector->job, &process->ledger, name);
    tracked_cover_spaces(process);
    write_space(collector, process, space);
    return space;
}

static bool translate_device(struct collector *collector, struct tracked *process,
                             const uint64_t *record)
{
    char name[MAX_NAME_SIZE], uuid[41] = "GPU", *end = uuid + 3;
    const uint8_t *bytes = (const uint8_t *)(record + 2);

    for (int i = 0; i < 16; i++)
        end +=
            sprintf(end, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", bytes[i]);
    name_space(name, (uint64_t)SPOOL_CUDA << 32 | (uint32_t)record[1], "");

    int index = open_space(collector, process, name);
    if (index != NO_SPACE && !process->ledger.spaces.items[index].gpu) {
        process->ledger.spaces.items[index].gpu = must_strdup(uuid);
        write_space(collector, process, index);
    }
    return true;
}

static bool translate_in_space(struct collector *collector, const struct tracked_lane *lane,
                               const uint64_t *record, const char *text)
{
    struct tracked *process = lane->process;
    struct trace_writer *writer = &collector->writer;
    unsigned kind = spool_kind_of(record[0]);
    uint64_t fields[2] = {record[2], kind == SPOOL_FAILURE ? 0 : record[3]};
    char name[MAX_NAME_SIZE];

    if (!name_space(name, record[1], text) || (kind == SPOOL_ALLOC && !fields[0]))
        return false;
    if (kind == SPOOL_RELEASE) {
        bool any_device = record[1] >> 32 == SPOOL_CUDA;
        int space = find_space(process, name, any_device ? strlen("cuda:") : MAX_NAME_SIZE);

        if (space != NO_SPACE)
            free_block(collector, process, tracked_blocks(process, (uint16_t)space), fields[0],
                       fields[1]);
        return true;
    }

    int space = open_space(collector, process, name);
    if (space == NO_SPACE)
        return true;
    write_thread(writer, &process->stream, lane->thread);
    if (kind == SPOOL_ALLOC) {
        struct map *blocks = tracked_blocks(process, (uint16_t)space);
        write_alloc(writer, &process->stream,
                    make_block(collector, process, blocks, (uint16_t)space, fields));
    } else {
        struct buffer *note = begin_note(writer);
        put_varint(note, (uint64_t)space);
        put_varint(note, fields[0]);
        write_note(writer, &process->stream, NOTE_FAILURE);
        process->ledger.spaces.items[space].failures++;
    }
    return true;
}

static bool write_mark(struct collector *collector, const struct tracked_lane *lane, enum op op,
                       const char *text)
{
    struct buffer *note = begin_note(&collector->writer);

    if (text)
        put_text(note, text);
    write_thread(&collector->writer, &lane->process->stream, lane->thread);
    write_note(&collector->writer, &lane->process->stream, op);
    return true;
}

static bool translate_rare(struct collector *collector, struct tracked_lane *lane,
                           const uint64_t *record, const char *text)
{
    struct process *ledger = &lane->process->ledger;

    switch (spool_kind_of(record[0])) {
    case SPOOL_REALLOC:
        return translate_realloc(collector, lane, record);
    case SPOOL_DEVICE:
        return translate_device(collector, lane->process, record);
    case SPOOL_THREAD:
        lane->thread = (uint32_t)record[1];
        return true;
    case SPOOL_ALLOC:
    case SPOOL_RELEASE:
    case SPOOL_FAILURE:
        return translate_in_space(collector, lane, record, text);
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
        return true;
    case SPOOL_RANGE_PUSH:
        return write_mark(collector, lane, NOTE_RANGE_PUSH, text);
    case SPOOL_RANGE_POP:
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

void translate_run(struct collector *collector, struct tracked_lane *lane, struct record_run run,
                   uint64_t last_stamp)
{
    struct tracked *process = lane->process;
    const uint64_t *start = run.at;

    process->changed = true;
    do {
        uint64_t first_word = run.at[0];
        uint64_t stamp = spool_stamp_of(first_word);
        size_t room = (size_t)(run.end - run.at), words;

        if (stamp > last_stamp && run.at != start)
            break;
        process->last_stamp = stamp < last_stamp ? stamp : last_stamp;
        collector_move_to(collector, process->last_stamp);
        if (spool_kind_of(first_word) == SPOOL_MALLOC && room >= 3) {
            words = translate_malloc(collector, lane, run.at) ? 3 : 0;
        } else if (spool_kind_of(first_word) == SPOOL_FREE && room >= 2) {
            free_block(collector, process, &process->address_spaces.items[HOST_SPACE].blocks,
                       run.at[1], UINT64_MAX);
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
