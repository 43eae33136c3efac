/* Reads a trace together with its steps. This is the one definition of a step: everything that
 * needs step numbers reads through a step stream.
 *
 * It passes on the reader's events. For a process that marked no steps, it follows the plan from
 * prescan_steps() and inserts the events that marks would have given, so its callers need not know
 * where steps come from. It never changes the reader's ledger or blocks. */
#pragma once

#include "steps/numbering.h"
#include "steps/plan.h"

struct step_stream;

/* The reader must not have given an event yet. It and the plans must outlive the stream. */
struct step_stream *step_stream_open(struct trace_reader *reader, const struct step_plans *plans);

/* Like trace_reader_next(). `*process` is the event's process, or NULL for EVENT_GAP. It stays at
 * the same address until the call after its EVENT_PROCESS_END. */
bool step_stream_next(struct step_stream *stream, struct event *event,
                      struct stepped_process **process);

/* Like trace_reader_batch(), for the process of the latest event. No batch crosses a boundary. */
bool step_stream_batch(struct step_stream *stream, struct batch *batch);

/* Leaves the reader open. */
void step_stream_close(struct step_stream *stream);
