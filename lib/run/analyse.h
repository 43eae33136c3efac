#pragma once

#include "analysis/core/request.h"
#include "trace/reader.h"

/* Reads the whole trace. The caller closes the reader and frees the model. */
struct model *analyse(struct trace_reader *reader, const struct request *request);
