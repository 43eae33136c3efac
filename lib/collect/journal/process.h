/* A process in the journal, but for its blocks: its ledger, stacks, holders and lanes. */
#pragma once

#include "collect/tracked.h"

/* Of the stacks it writes only those that are new since the last call. */
void put_tracked(struct buffer *entry, struct tracked *process);

/* Makes the next put_tracked() write all the stacks. */
void forget_journaled_stacks(struct tracked *process);

/* Brings a process up to date. Fails the cursor if the entry cannot follow what it has. */
void get_tracked(struct cursor *entry, struct job *job, struct tracked *process);
