/* What the collector knows, kept in the spool so that a report can carry on where it died.
 *
 * Spooled frees name addresses and the trace does not, so the trace alone would not do. Every few
 * frames, and before any chunk is given back, one entry records the next frame's number, and for
 * each process that changed: its ledger, its lanes' positions, and the blocks that came and went.
 * Entries are checksummed zstd frames, so one that a kill has torn is ignored. Recovery makes the
 * trace's frames after the last entry anew. */
#pragma once

#include "collect/collector.h"

/* These three return false and leave errno on an error. */
bool journal_create(struct collector *collector);
bool journal_append(struct collector *collector);

/* Rewrites the journal once most of it is about blocks and processes that are gone. */
bool journal_compact_if_stale(struct collector *collector);

void journal_clear(struct journal *journal);
