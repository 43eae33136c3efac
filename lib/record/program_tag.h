/* The low bits of a job's id stand for its program, so that a later run knows its earlier traces.
 */
#pragma once

#include <stdint.h>

#define PROGRAM_TAG_MASK UINT64_C(0xFFFF)

/* A hash of the program's name and its script's. Other arguments do not count: they differ from run
 * to run, and may be secret. */
uint64_t program_tag(void);
