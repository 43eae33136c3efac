/* The journal keeps the collector's state in the spool, so that a report can continue from where a
 * dead collector stopped.
 *
 * The trace alone would not be enough, because frees in the spool refer to addresses, and the trace
 * does not store those. So an entry is written every few frames, and before any chunk is returned.
 * It records the next frame's number and, for each process that changed, its ledger, the positions
 * in its thread buffers, and the blocks that were allocated and freed. Entries are zstd frames with
 * checksums, so one that a kill has cut short is ignored. A recovery rebuilds the trace's frames
 * that follow the last entry. */
#pragma once

#include "collect/collector.h"

/* An entry of the journal: the collector's own state, then items up to its end. */
enum journal_item {
    /* A process's number, and what put_tracked() writes. The blocks that follow belong to this
     * process. */
    ITEM_PROCESS,
    ITEM_ENDED,  /* a process's number */
    ITEM_DEATHS, /* these two are in journal/blocks.h */
    ITEM_BIRTHS,
    ITEM_FAMILY, /* trace/family.h */
};

/* The next three functions return false and leave errno on an error. */
bool journal_create(struct collector *collector);
bool journal_append(struct collector *collector);

/* Rewrites the journal once most of it is about blocks and processes that are gone. */
bool journal_compact_if_stale(struct collector *collector);

void journal_clear(struct journal *journal);

/* Restores a new collector to its last commit, except that it does not open the processes' spool
 * files. The numbers of the processes that have ended are added to `ended` as keys. Returns false
 * if the journal is older than the last chunks that were returned. */
bool journal_restore(struct collector *collector, struct map *ended);
