#pragma once

#include "trace/reader.h"

/* For another pass over a trace that a model was made of. NULL if it can no longer be read. */
struct trace_reader *trace_reopen(const char *path);
