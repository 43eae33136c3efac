/* The cells, captions and notes that the tables of --by, --lines, --diff and --max-peak share. */
#pragma once

#include <stdio.h>

#include "query/focus.h"

/* "torch:cpu in python (pid 12): peak 1.50 GiB in step 3", and what of the run that covers. */
void print_place(FILE *out, struct place place);
void print_coverage(FILE *out, const struct model *model);

/* Right-aligned in a column of a table, with a ~ for an estimate. */
void print_bytes_cell(FILE *out, uint64_t bytes, bool is_estimated);
void print_count_cell(FILE *out, uint64_t count, bool is_estimated);

#define CELL_COLUMNS 11
#define SAMPLING_NOTE                                                                              \
    "~ rests on a sample of the host blocks under 4 KiB. MEMTRACE_STACKS=all records them all.\n"
