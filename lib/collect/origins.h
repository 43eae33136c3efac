/* Tracks where a process's blocks come from: its stacks and ranges, and the holders of each peak,
 * which are the stacks whose blocks were live at that peak. */
#pragma once

#include "collect/collector.h"

/* These translate SPOOL_TEXT and SPOOL_FRAME. They return false if the record is invalid. */
bool translate_text(struct collector *collector, struct tracked *process, const uint64_t *record,
                    const char *text);
bool translate_frame(struct tracked *process, const uint64_t *record);

/* Writes the frames that translate_frame() has added, as one note. Call it before translating any
 * other kind of record. */
void write_new_frames(struct collector *collector, struct tracked *process);

struct table_size {
    size_t texts, frames;
};

static inline struct table_size table_size_of(const struct tracked *process)
{
    return (struct table_size){process->stacks.checksums.count, process->stacks.nodes.count};
}

/* Writes the few texts and frames that the collector itself has added to the table since then. */
void write_table_since(struct collector *collector, struct tracked *process,
                       struct table_size before);

void enter_range(struct collector *collector, struct tracked_thread *thread, const char *name);
void leave_range(struct tracked_thread *thread);

/* Returns the holders of each space's current peak. The caller frees the list. */
struct holders peak_holders(const struct tracked *process);

/* Call this once the process has ended. It adds the blocks of each peak that are still live to the
 * process's holders. */
void hold_live_blocks(struct tracked *process);

/* Translates an id of a text or a frame from the process's numbering to the trace's. Returns 0 for
 * an unknown id. */
static inline uint32_t alias_of(const struct tracked *process, uint64_t id)
{
    return id < process->aliases.count ? process->aliases.items[id] : 0;
}

static inline struct origin origin_in(const struct tracked_thread *thread, uint64_t stack)
{
    uint32_t id = stack ? alias_of(thread->process, stack) : 0;

    return (struct origin){stack_id_or_none(&thread->process->stacks, id), thread->range, 0};
}
