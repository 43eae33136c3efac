/* From an instruction to its function, file and line, through a cache that all threads share. */
#pragma once

#include "record/python/frames.h"

/* Fills in the frame's name, file and line. The code object must be one that this thread is
 * running. Returns false if it is being destroyed. Call it while muted. */
bool python_place(const char *code, int32_t position, struct python_frame *frame);

/* It changes before a code object that python_place() has read gives up its address. It is 0 while
 * that cannot be seen. */
uint64_t python_code_version(void);
