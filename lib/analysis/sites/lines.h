/* Follows the lines of the file of --lines, or of all the user's files, through one process. A
 * block counts for each such line on its stack, so a call answers for all that happens within it.
 */
#pragma once

#include "analysis/sites/origins.h"
#include "symbols/namesakes.h"
#include "symbols/source_cache.h"

struct line_tracker;

struct line_tracker *lines_begin(const struct named_file *named);
struct line_tracker *lines_begin_main_files(struct source_cache *source_cache);
void lines_event(struct line_tracker *tracker, const struct process_context *context,
                 const struct event *event);

/* Gives each space its listing, or its main files, and frees the tracker. */
void lines_end(struct line_tracker *tracker, const struct process_context *context,
               const struct origin_shares *origins, struct process_model *process);
