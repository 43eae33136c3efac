/* memtrace's own tools never record themselves: a report that started a job would move aside the
 * very trace that it was asked to read. Each tool exports this symbol, and the library looks for
 * it before it starts. */
#pragma once

#define MARK_AS_OWN_TOOL __attribute__((visibility("default"))) const char memtrace_own_tool = 1
