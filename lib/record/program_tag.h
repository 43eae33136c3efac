/* The low bits of a job's id identify its program, so that a later run can recognise the traces of
 * earlier runs. */
#pragma once

#include <stdint.h>

#define PROGRAM_TAG_MASK UINT64_C(0xFFFF)

/* A hash of the program's name and its script's name. Other arguments are left out, because they
 * differ from run to run and may be secret. */
uint64_t program_tag(void);
