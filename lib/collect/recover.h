/* Opens a trace together with the events that are still in its spool. */
#pragma once

#include "trace/reader.h"

/* If the job's collector is running, it is asked to flush first. If it is gone, the spool under
 * PATH.live is collected here, also when PATH itself does not exist. Neither the trace nor the
 * spool is changed.
 *
 * Returns NULL if there is nothing to read, and sets *error to the cause, without the path. The
 * caller frees it. */
struct trace_reader *trace_open(const char *path, char **error);

/* If the job's first process has ended and others have not, this waits for them, up to a few
 * seconds in all. Start `waited_ns` at 0. It adds up the time over several calls. */
void await_last_processes(const char *path, uint64_t *waited_ns);
