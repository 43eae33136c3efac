/* Making and ending blocks: in the ledger, in the table of addresses, and for the journal. */
#pragma once

#include "collect/origins.h"

/* An intent that is later than every block. */
#define ANY_BLOCK UINT64_MAX

/* Takes a block out of the ledger, and returns its distance. The caller sees to its slot. */
ALWAYS_INLINE uint64_t retire(struct collector *collector, struct tracked *process,
                              const struct live_block *live)
{
    const struct block *block = &live->block;

    ledger_free(&collector->job, &process->ledger, block, collector->writer.now_us);
    tracked_hold(process, block, true);
    if (block->id <= process->last_journaled_block)
        ARRAY_PUSH(process->deaths.list, (struct numbered_block){.id = block->id});
    return process->ledger.last_block - block->id;
}

/* The block at this address, unless it was made after the intent to free it. Then another thread
 * has got the address in the meantime, and that ended the block that was meant. */
ALWAYS_INLINE struct live_block *find_block(struct block_table *blocks, uint64_t address,
                                            uint64_t intent)
{
    struct live_block *live = block_table_find(blocks, address);
    return live && live->stamp <= intent ? live : NULL;
}

ALWAYS_INLINE void free_block(struct collector *collector, struct tracked *process,
                              struct block_table *blocks, struct live_block *live)
{
    if (live) {
        write_free(&collector->writer, &process->stream, retire(collector, process, live));
        block_table_remove(blocks, live);
    }
}

struct new_block {
    uint64_t address, size;
    uint16_t space;
    uint8_t traits;
    struct origin origin;
};

/* An address that is given out again ends the block that was there. The caller writes the event. */
ALWAYS_INLINE struct live_block *make_block(struct collector *collector, struct tracked *process,
                                            struct block_table *blocks, struct new_block made)
{
    struct live_block *live = block_table_insert(blocks, made.address);

    if (live->block.id)
        write_free(&collector->writer, &process->stream, retire(collector, process, live));
    live->stamp = process->last_stamp;
    live->block.address = made.traits & BLOCK_HAS_HANDLE ? 0 : made.address;
    live->block.size = made.size;
    live->block.origin = made.origin;
    live->block.space = made.space;
    live->block.traits = made.traits;
    ledger_make(&collector->job, &process->ledger, &live->block, collector->writer.now_us);
    return live;
}

/* Call just before writing an event that can have a GPU time. */
static inline void write_whereabouts(struct collector *collector,
                                     struct tracked_thread_buffer *thread_buffer)
{
    write_thread(&collector->writer, &thread_buffer->process->stream, thread_buffer->thread);
    if (thread_buffer->gpu_mark) {
        put_varint(begin_note(&collector->writer), thread_buffer->gpu_mark);
        write_note(&collector->writer, &thread_buffer->process->stream, NOTE_GPU_MARK);
        thread_buffer->gpu_mark = 0;
    }
}
