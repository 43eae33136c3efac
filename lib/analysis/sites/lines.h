/* Follows the lines of the file of --lines through one process. A block counts for each line of
 * that file on its stack, so a call answers for all that happens within it. */
#pragma once

#include "analysis/sites/holdings.h"
#include "analysis/sites/namesakes.h"

struct line_tracker;

struct line_tracker *lines_begin(const struct named_file *named);
void lines_event(struct line_tracker *tracker, const struct watched *watched,
                 const struct event *event);

/* Gives a listing to each space in which the file made blocks, and frees the tracker. */
void lines_end(struct line_tracker *tracker, const struct watched *watched,
               const struct holdings *holdings, struct process_model *process);
