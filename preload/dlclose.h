/* The hook of dlclose(), after which other code may lie at the same addresses. */
#pragma once

#include <stdint.h>

/* Counts the program's calls, each once it has returned. */
extern _Atomic uint64_t closed_libraries;

/* For a handle that was just opened with RTLD_NOLOAD. That unloads nothing, and is not counted. */
int close_own_handle(void *handle);
