/* The cells, captions and notes that the tables of --by, --lines, --diff and --max-peak share. */
#pragma once

#include <stdio.h>

#include "query/focus.h"

/* "CPU tensors (torch:cpu) in python (pid 12): peak 1.50 GiB in step 3" */
void print_place(FILE *out, struct process_space place);

/* A space's title, to begin a row with: "CPU tensors (torch:cpu)". */
struct phrase space_heading(const char *name);

/* For a narrow column: "CPU tensors", or the name of a pool that the program declared. */
struct phrase space_cell(const struct space_model *space, int columns);

/* The label of a row that sums up others: "(12 more; --space host lists them all)". */
struct phrase more_rows_phrase(size_t count, const char *space);

/* Says what the tables leave out, because of filters or missing events. Each note here is a row of
 * at most 100 columns. */
void print_coverage(FILE *out, const struct model *model);

/* Right-aligned in a column of a table, with a ~ for an estimate. */
void print_bytes_cell(FILE *out, uint64_t bytes, bool is_estimated);
void print_count_cell(FILE *out, uint64_t count, bool is_estimated);

#define CELL_COLUMNS 11
#define COLUMNS_NOTE                                                                               \
    "at peak: what the row held at the peak. allocated: all that it allocated, even if freed "     \
    "again.\n"
#define SAMPLING_NOTE                                                                              \
    "~ marks an estimate: only a sample of the heap allocations under 4 KiB is traced to its "     \
    "line.\n"                                                                                      \
    "For exact numbers, run the job with MEMTRACE_STACKS=all.\n"
