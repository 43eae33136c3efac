/* Merges the models of a run's traces into one. The model of a single trace is called a part. */
#pragma once

#include "run/totals.h"

/* Takes the parts of one node. It stores the node's peaks in the first part, and raises each part's
 * GPU figures to those of the whole node. */
void merge_node(struct model *const *parts, size_t count, const struct node_sums *sums);

/* Frees a process's large tables, which the views read only for the process that they show
 * first. */
void process_abridge(struct process_model *process);

/* Moves all parts into the one at `main_part`, which it returns, and frees the others. The parts of
 * each node must be adjacent, and must have been through merge_node(). A part may be NULL. */
struct model *merge_parts(struct model *const *parts, size_t count, size_t main_part,
                          const struct totals *totals);
