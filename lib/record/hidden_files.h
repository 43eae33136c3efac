/* Which entries of a folder the program does not see when it lists that folder. They are those that
 * would not be there without memtrace:
 *
 *   - the trace and the spool of any running job, since ranks share folders;
 *   - beside this job's trace, the finished traces of the same program (record/program_tag.h);
 *   - a folder that the program has removed while one of these was in it;
 *   - in /proc, the collector's keeper, for which a job that ends its children would wait in vain.
 *
 * They can still be opened by name. Nothing is hidden from a process that is in no job. Every
 * function keeps errno and allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes no system call unless the name looks like one of memtrace's. */
bool is_hidden_entry(int folder_fd, const char *name);

/* The same for the entry `name` of the folder that is the first `length` bytes of a path. That is
 * relative to `base_fd`, and may be empty. */
bool is_hidden_in(int base_fd, const char *folder, size_t length, const char *name);
