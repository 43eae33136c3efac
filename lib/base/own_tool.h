/* memtrace's own tools must never be traced. If LD_PRELOAD is still set, a report would otherwise
 * start a new trace, and rename the very trace that it was asked to read. Each tool exports this
 * symbol, and libmemtrace.so does nothing in a program that has it. */
#pragma once

#define MARK_AS_OWN_TOOL __attribute__((visibility("default"))) const char memtrace_own_tool = 1

/* Returns the absolute path of a file in the tree where this program was installed or built.
 * `relative` is its path from the top of that tree, such as "bin/memtrace". The caller frees the
 * result. */
char *installed_path(const char *relative);
