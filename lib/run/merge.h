/* Makes one model of the models of a run's traces. */
#pragma once

#include "run/totals.h"

/* Makes the first model's one node that of them all, and raises their cards' figures to the node's.
 */
void merge_node(struct model *const *parts, size_t count, const struct node_sums *sums);

/* Drops what takes room in a process, and only the lead's charts and tables read. */
void process_abridge(struct process_model *process);

/* Moves all parts into the one at `lead`, which it returns, and frees the others. Each node's parts
 * lie side by side and have been through merge_node(). A part may be NULL. */
struct model *merge_parts(struct model *const *parts, size_t count, size_t lead,
                          const struct totals *totals);
