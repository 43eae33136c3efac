/* Reads the journal, so that a recovery starts where the collector last committed. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "collect/journal/journal.h"
#include "collect/journal/process.h"

#define MAX_ENTRY_SIZE (1 << 30)

struct restored {
    uint64_t number;
    struct tracked *process;
    struct map places; /* of its blocks, by id */
};

struct restoring {
    struct collector *collector;
    struct map processes; /* struct restored */
    struct map *ended;
    struct restored *current;
};

static void apply_process(struct restoring *state, struct cursor *entry, uint32_t number)
{
    state->current = MAP_INSERT(struct restored, &state->processes, number);
    if (!state->current->process)
        state->current->process = tracked_new(number);
    get_tracked(entry, &state->collector->job, state->current->process);
}

static void apply_ending(struct restoring *state, uint32_t number)
{
    struct restored *slot = MAP_FIND(struct restored, &state->processes, number);

    if (slot) {
        tracked_free(slot->process);
        map_clear(&slot->places);
        MAP_REMOVE(&state->processes, slot);
    }
    MAP_INSERT(uint64_t, state->ended, number);
    state->current = NULL;
}

static void apply_item(struct restoring *state, struct cursor *entry)
{
    enum journal_item item = (enum journal_item)get_at_most(entry, ITEM_FAMILY);

    if (item == ITEM_FAMILY) {
        get_job_family(entry, &state->collector->job.family);
        return;
    }

    bool of_blocks = item == ITEM_DEATHS || item == ITEM_BIRTHS;
    uint32_t number = of_blocks ? 0 : (uint32_t)get_at_most(entry, SPOOL_MAX_PROCESSES);

    if (of_blocks ? !state->current : !number)
        cursor_fail(entry);
    else if (item == ITEM_DEATHS)
        get_deaths(entry, state->current->process, &state->current->places);
    else if (item == ITEM_BIRTHS)
        get_births(entry, state->current->process, &state->current->places);
    else if (item == ITEM_PROCESS)
        apply_process(state, entry, number);
    else
        apply_ending(state, number);
}

static bool apply_entry(struct restoring *state, struct cursor entry)
{
    struct collector *collector = state->collector;
    struct clock_point anchor;

    collector->writer.ring.next_sequence = get_at_most(&entry, INT64_MAX);
    collector->writer.now_us = get_at_most(&entry, INT64_MAX);
    anchor.stamp = get_varint(&entry);
    anchor.ns = get_varint(&entry);
    timeline_anchor(&collector->timeline, anchor);
    collector->timeline.us_per_stamp = get_varint(&entry);
    collector->members = get_u32(&entry);
    get_job(&entry, &collector->job);
    state->current = NULL;
    while (cursor_has_more(&entry))
        apply_item(state, &entry);
    return !entry.failed;
}

static bool apply_entries(struct restoring *state, const uint8_t *bytes, size_t size)
{
    ZSTD_DCtx *decompressor = frame_decompressor();
    struct buffer *entry = &state->collector->journal.entry;
    bool sound = true;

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
        map_clear(&slot->places);
        stacks_index(&slot->process->stacks);
        ledger_attach(&collector->job, &slot->process->ledger);
        ARRAY_PUSH(collector->processes, slot->process);
    }
    map_clear(&state.processes);
    return sound && collector->writer.ring.next_sequence >= needed;
}
