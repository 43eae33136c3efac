/* Tracks memory by source line through one process, either for the file given to --lines or for all
 * of the user's files. A block counts for every such line on its stack, so a line includes all that
 * its calls allocate. */
#pragma once

#include "analysis/sites/origins.h"
#include "symbols/listings.h"

struct line_tracker;

struct line_tracker *lines_begin(const struct named_file *named);
struct line_tracker *lines_begin_main_files(struct source_cache *source_cache);
void lines_event(struct line_tracker *tracker, const struct process_context *context,
                 const struct event *event);

/* Gives each space its `listing` or its `main_files`, and frees the tracker. */
void lines_end(struct line_tracker *tracker, const struct process_context *context,
               const struct origin_shares *origins, struct process_model *process);
