/* memtrace's own tools never record themselves: a report that started a job would move aside the
 * very trace that it was asked to read. Each tool exports this symbol, and the library looks for
 * it before it starts. */
#pragma once

#define MARK_AS_OWN_TOOL __attribute__((visibility("default"))) const char memtrace_own_tool = 1

/* The absolute path of a file in the tree that this program was installed or built in, given its
 * path from the tree's top, such as "bin/memtrace". The caller frees it. */
char *installed_path(const char *relative);
