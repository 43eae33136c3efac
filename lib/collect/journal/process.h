/* How the journal stores a process apart from its blocks: its ledger, stacks, holders and thread
 * buffers. */
#pragma once

#include "collect/tracked.h"

/* It writes only the stacks that are new since the last call. */
void put_tracked(struct buffer *entry, struct tracked *process);

/* Makes the next put_tracked() write all the stacks. */
void forget_journaled_stacks(struct tracked *process);

/* Updates a process from an entry. It fails the cursor if the entry is inconsistent with the
 * process's earlier state. */
void get_tracked(struct cursor *entry, struct job *job, struct tracked *process);
