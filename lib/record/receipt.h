#pragma once

#include <stdint.h>

/* Tells the `memtrace run` that started this job, if one did, where the trace is. */
void leave_receipt(uint64_t job_id, const char *trace);
