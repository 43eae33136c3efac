/* What the fuzz targets share. test/e2e/fuzzing.py makes their seeds and runs them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A folder of this process's own, which is removed when it exits. */
const char *scratch_folder(void);

/* Checksums would stop a fuzzer at the door, so inputs hold frames' contents and this packs them.
 */
void append_frame(struct cursor content, struct buffer *out);

/* Reads the trace into every view, as memtrace-report would. */
void report_on(const char *path, uint8_t options);
