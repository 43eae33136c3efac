#include "collect/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "collect/origins.h"

#define COMPACTED_NAME JOURNAL_NAME ".new"
#define COMPRESSION_LEVEL 1
#define BLOCKS_PER_ENTRY 50000 /* when compacting */
#define MAX_ENTRY_SIZE (1 << 30)
#define SMALLEST_STALE_SIZE (1 << 20)

enum item {
    ITEM_PROCESS, /* the items after it are this process's */
    ITEM_ENDED,
    ITEM_DEATH,
    ITEM_BIRTH,
};

static void begin_entry(struct collector *collector)
{
    struct buffer *entry = &collector->journal.entry;

    entry->size = 0;
    put_varint(entry, collector->writer.ring.next_sequence);
    put_varint(entry, collector->writer.now_us);
    put_varint(entry, collector->timeline.anchor.stamp);
    put_varint(entry, collector->timeline.anchor.ns);
    put_varint(entry, collector->timeline.us_per_stamp);
    put_varint(entry, collector->members);
    put_job(entry, &collector->job);
}

static bool finish_entry(struct journal *journal)
{
    if (!journal->compressor)
        journal->compressor = frame_compressor(COMPRESSION_LEVEL);
    journal->frame.size = 0;
    frame_compress(journal->compressor, journal->entry.bytes, &journal->entry.size, 1,
                   &journal->frame);
    if (!write_at(journal->fd, journal->frame.bytes, journal->frame.size, journal->size))
        return false;
    journal->size += journal->frame.size;
    return true;
}

/* What the process has added to its table since the last entry. */
static void put_new_stacks(struct buffer *entry, struct tracked *process)
{
    const struct stack_table *stacks = &process->stacks;

    put_stack_table(entry, stacks, process->journaled_texts + 1, process->journaled_nodes + 1);
    put_varint(entry, process->range_count);
    put_varint(entry, process->new_aliases.count);
    for (size_t i = 0; i < process->new_aliases.count; i++) {
        put_varint(entry, process->new_aliases.items[i]);
        put_varint(entry, alias_of(process, process->new_aliases.items[i]));
    }
    process->journaled_texts = stacks->checksums.count;
    process->journaled_nodes = stacks->nodes.count;
    process->new_aliases.count = 0;
}

static void put_tracked(struct buffer *entry, struct tracked *process)
{
    struct holders holders = peak_holders(process);

    put_varint(entry, ITEM_PROCESS);
    put_varint(entry, process->ledger.number);
    put_process(entry, &process->ledger);
    put_new_stacks(entry, process);
    put_holders(entry, &holders, NULL);
    free(holders.list.items);
    put_varint(entry, process->stream.sections_written);
    put_varint(entry, process->refused_events);
    put_varint(entry, process->last_stamp);
    put_varint(entry, process->last_us);
    put_varint(entry, process->lanes.count);
    for (size_t i = 0; i < process->lanes.count; i++) {
        const struct tracked_lane *lane = &process->lanes.items[i];

        put_varint(entry, lane->thread);
        put_varint(entry, lane->gpu_mark);
        put_varint(entry, lane->range);
        put_varint(entry, lane->unlisted_ranges);
        put_varint(entry, lane->unmapping.range.start);
        put_varint(entry, lane->unmapping.range.end);
        put_varint(entry, lane->unmapping.stamp);
        put_varint(entry, lane->unmapping.space);
        put_varint(entry, lane->position.chunk);
        put_varint(entry, lane->position.serial);
        put_varint(entry, lane->position.offset);
    }
}

static void put_birth(struct journal *journal, const struct live_block *live,
                      struct live_block *previous)
{
    put_varint(&journal->entry, ITEM_BIRTH);
    put_change(&journal->entry, live->address, previous->address);
    put_change(&journal->entry, live->stamp, previous->stamp);
    put_block(&journal->entry, &live->block, &previous->block);
    put_origin(&journal->entry, live->block.origin);
    previous->address = live->address;
    previous->stamp = live->stamp;
    journal->places++;
}

static void put_changes(struct journal *journal, struct tracked *process)
{
    struct live_block previous = {0};

    put_tracked(&journal->entry, process);
    for (size_t i = 0; i < process->deaths.count; i++) {
        struct block_place place = process->deaths.items[i];

        put_varint(&journal->entry, ITEM_DEATH);
        put_change(&journal->entry, place.address, previous.address);
        put_varint(&journal->entry, place.space);
        previous.address = place.address;
        journal->places++;
    }
    for (size_t i = 0; i < process->address_spaces.count; i++) {
        FOR_EACH_MARKED_BLOCK(live, &process->address_spaces.items[i].blocks)
            put_birth(journal, live, &previous);
    }
}

static int create_file(const struct collector *collector, const char *name)
{
    return openat(collector->folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                  S_IRUSR | S_IWUSR);
}

bool journal_create(struct collector *collector)
{
    collector->journal.fd = create_file(collector, JOURNAL_NAME);
    return collector->journal.fd >= 0;
}

bool journal_append(struct collector *collector)
{
    struct journal *journal = &collector->journal;

    begin_entry(collector);
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        if (process->ended) {
            put_varint(&journal->entry, ITEM_ENDED);
            put_varint(&journal->entry, process->ledger.number);
        } else if (process->changed) {
            put_changes(journal, process);
        }
    }
    if (!finish_entry(journal))
        return false;
    atomic_store(&collector->shared->frames_journaled, collector->writer.ring.next_sequence);
    return true;
}

static bool write_whole_process(struct collector *collector, struct tracked *process)
{
    struct journal *journal = &collector->journal;
    struct live_block previous = {0};

    process->journaled_texts = process->journaled_nodes = process->new_aliases.count = 0;
    for (uint32_t id = 1; id < process->aliases.count; id++)
        ARRAY_PUSH(process->new_aliases, id);
    put_tracked(&journal->entry, process);
    for (size_t i = 0; i < process->address_spaces.count; i++) {
        FOR_EACH_BLOCK(live, &process->address_spaces.items[i].blocks) {
            put_birth(journal, live, &previous);
            if (journal->places % BLOCKS_PER_ENTRY)
                continue;
            if (!finish_entry(journal))
                return false;
            begin_entry(collector);
            put_tracked(&journal->entry, process);
            previous = (struct live_block){0};
        }
    }
    return true;
}

bool journal_compact_if_stale(struct collector *collector)
{
    struct journal *journal = &collector->journal;
    uint64_t live = 0;

    for (size_t i = 0; i < collector->processes.count; i++)
        live += tracked_live_blocks(collector->processes.items[i]);

    /* Entries without births or deaths fill it too, so size alone can make it stale. */
    if (journal->size < SMALLEST_STALE_SIZE + 2 * journal->compacted_size ||
        (journal->places < 3 * live && journal->size < 64 * live))
        return true;

    close(journal->fd);
    journal->fd = create_file(collector, COMPACTED_NAME);
    journal->size = journal->places = 0;
    if (journal->fd < 0)
        return false;
    begin_entry(collector);
    for (size_t i = 0; i < collector->processes.count; i++) {
        if (!write_whole_process(collector, collector->processes.items[i]))
            return false;
    }
    if (!finish_entry(journal))
        return false;
    journal->compacted_size = journal->size;
    return renameat(collector->folder_fd, COMPACTED_NAME, collector->folder_fd, JOURNAL_NAME) == 0;
}

struct restored {
    uint64_t number;
    struct tracked *process;
};

struct restoring {
    struct collector *collector;
    struct map processes; /* struct restored */
    struct map *ended;
    struct tracked *current;
    struct live_block previous;
};

static void get_new_stacks(struct cursor *entry, struct tracked *process)
{
    get_stack_table(entry, &process->stacks);
    process->range_count = (uint32_t)get_at_most(entry, MAX_RANGES);
    for (uint64_t left = get_varint(entry); left && !entry->failed; left--) {
        uint32_t own_id = (uint32_t)get_at_most(entry, SPOOL_MAX_IDS);
        tracked_set_alias(process, own_id, get_u32(entry));
    }
}

static void restore_holders(struct cursor *entry, struct tracked *process)
{
    struct holders holders = {0};

    get_holders(entry, &process->ledger, &process->stacks, &holders);
    for (size_t i = 0; i < holders.list.count; i++)
        *tracked_holder(process, holders.list.items[i]) = holders.list.items[i];
    free(holders.list.items);
}

static void get_tracked(struct restoring *state, struct cursor *entry, uint32_t number)
{
    struct restored *slot = MAP_INSERT(struct restored, &state->processes, number);
    struct process ledger = {.number = number};

    if (!slot->process)
        slot->process = tracked_new(number);

    struct tracked *process = state->current = slot->process;
    get_process(entry, &state->collector->job, &ledger);
    if (entry->failed || !process_can_follow(&ledger, &process->ledger)) {
        process_clear(&ledger);
        cursor_fail(entry);
        return;
    }
    process_clear(&process->ledger);
    process->ledger = ledger;
    process->last_journaled_block = ledger.last_block;
    tracked_cover_spaces(process);
    get_new_stacks(entry, process);
    restore_holders(entry, process);
    process->stream.sections_written = get_varint(entry);
    process->refused_events = get_varint(entry);
    process->last_stamp = get_varint(entry);
    process->last_us = get_varint(entry);

    uint32_t lanes = (uint32_t)get_at_most(entry, SPOOL_MAX_LANES);
    tracked_cover_lanes(process, lanes);
    for (uint32_t i = 0; i < lanes; i++) {
        struct tracked_lane *lane = &process->lanes.items[i];

        lane->thread = get_u32(entry);
        lane->gpu_mark = get_varint(entry);
        lane->range = (uint32_t)get_at_most(entry, process->stacks.nodes.count);
        lane->unlisted_ranges = get_u32(entry);
        lane->unmapping.range.start = get_varint(entry);
        lane->unmapping.range.end = get_varint(entry);
        lane->unmapping.stamp = get_varint(entry);
        lane->unmapping.space = (uint16_t)get_at_most(entry, ledger.spaces.count - 1);
        lane->position.chunk = get_u32(entry);
        lane->position.serial = get_u32(entry);
        lane->position.offset = get_u32(entry);
    }
    state->previous = (struct live_block){0};
}

static void get_ended(struct restoring *state, uint32_t number)
{
    struct restored *slot = MAP_FIND(struct restored, &state->processes, number);

    if (slot) {
        tracked_free(slot->process);
        MAP_REMOVE(&state->processes, slot);
    }
    MAP_INSERT(uint64_t, state->ended, number);
    state->current = NULL;
}

static void get_place(struct restoring *state, struct cursor *entry, enum item item)
{
    struct tracked *process = state->current;
    struct live_block *previous = &state->previous;
    uint64_t address = previous->address = get_change(entry, previous->address);

    if (item == ITEM_DEATH) {
        uint16_t space = (uint16_t)get_at_most(entry, process->ledger.spaces.count - 1);
        struct live_block *live = block_table_find(tracked_blocks(process, space), address);

        if (live)
            block_table_remove(tracked_blocks(process, space), live);
        return;
    }
    previous->stamp = get_change(entry, previous->stamp);

    struct block block = get_block(entry, &process->ledger, &previous->block);
    block.origin = get_origin(entry, &process->stacks);
    if (entry->failed || !address)
        cursor_fail(entry);
    else
        *block_table_insert(tracked_blocks(process, block.space), address) =
            (struct live_block){.address = address, .stamp = previous->stamp, .block = block};
}

static bool apply_entry(struct restoring *state, struct cursor entry)
{
    struct collector *collector = state->collector;

    collector->writer.ring.next_sequence = get_at_most(&entry, INT64_MAX);
    collector->writer.now_us = get_at_most(&entry, INT64_MAX);
    collector->timeline.anchor.stamp = get_varint(&entry);
    collector->timeline.anchor.ns = get_varint(&entry);
    collector->timeline.us_per_stamp = get_varint(&entry);
    collector->members = get_u32(&entry);
    get_job(&entry, &collector->job);
    state->current = NULL;
    while (cursor_has_more(&entry)) {
        enum item item = (enum item)get_at_most(&entry, ITEM_BIRTH);
        bool of_block = item == ITEM_DEATH || item == ITEM_BIRTH;
        uint32_t number = of_block ? 0 : (uint32_t)get_at_most(&entry, SPOOL_MAX_PROCESSES);

        if (of_block ? !state->current : !number)
            cursor_fail(&entry);
        else if (of_block)
            get_place(state, &entry, item);
        else if (item == ITEM_PROCESS)
            get_tracked(state, &entry, number);
        else
            get_ended(state, number);
    }
    return !entry.failed;
}

static bool apply_entries(struct restoring *state, const uint8_t *bytes, size_t size)
{
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    struct buffer *entry = &state->collector->journal.entry;
    bool sound = true;

    if (!decompressor)
        out_of_memory();
    for (size_t at = 0, length; sound && at < size; at += length) {
        length = ZSTD_findFrameCompressedSize(bytes + at, size - at);
        if (ZSTD_isError(length) ||
            !frame_decompress(decompressor, bytes + at, length, MAX_ENTRY_SIZE, entry))
            break;
        sound = apply_entry(state, cursor_over(entry->bytes, entry->size));
    }
    ZSTD_freeDCtx(decompressor);
    return sound;
}

static bool blocks_match_ledger(const struct tracked *process)
{
    uint64_t count = 0;

    for (size_t i = 0; i < process->address_spaces.count; i++)
        count += process->address_spaces.items[i].blocks.count;
    return count == tracked_live_blocks(process);
}

bool journal_restore(struct collector *collector, struct map *ended)
{
    struct restoring state = {.collector = collector, .ended = ended};
    uint64_t needed = atomic_load(&collector->shared->frames_journaled);
    int fd =
        openat(collector->folder_fd, JOURNAL_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    size_t size = fd < 0 ? 0 : file_size(fd);
    uint8_t *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    bool sound = true;

    if (bytes != MAP_FAILED) {
        sound = apply_entries(&state, bytes, size);
        munmap(bytes, size);
    }
    if (fd >= 0)
        close(fd);
    MAP_FOR_EACH(struct restored, slot, &state.processes) {
        sound = sound && blocks_match_ledger(slot->process);
        stacks_index(&slot->process->stacks);
        ledger_attach(&collector->job, &slot->process->ledger);
        ARRAY_PUSH(collector->processes, slot->process);
    }
    map_clear(&state.processes);
    return sound && collector->writer.ring.next_sequence >= needed;
}

void journal_clear(struct journal *journal)
{
    if (journal->fd >= 0)
        close(journal->fd);
    buffer_clear(&journal->entry);
    buffer_clear(&journal->frame);
    ZSTD_freeCCtx(journal->compressor);
}
