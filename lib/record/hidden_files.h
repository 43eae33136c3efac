/* Decides which entries the program does not see when it lists a folder. They are the ones that
 * would not exist without memtrace:
 *
 * - the trace and the spool of any running job, because ranks share folders;
 * - beside this job's trace, the finished traces of the same program (see PROGRAM_TAG_MASK);
 * - a folder that the program has removed while one of these was in it;
 * - in /proc, the collector's keeper, because a job that ends all its children would wait for it
 *   forever.
 *
 * They can still be opened by name. Nothing is hidden from a process that belongs to no job. Every
 * function keeps errno and allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes no system call unless the name looks like one of memtrace's. */
bool is_hidden_entry(int folder_fd, const char *name);

/* Like is_hidden_entry(), for the folder whose path is the first `length` bytes of `folder`. That
 * path is relative to `base_fd`, and may be empty. */
bool is_hidden_in(int base_fd, const char *folder, size_t length, const char *name);
