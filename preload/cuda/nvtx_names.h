/* The names of NVTX ranges: wide strings, and strings that are registered ahead and known by a
 * handle. Thread-safe, with no lock and no malloc. */
#pragma once

#include <stddef.h>

#include "record/record.h"

#define NVTX_NAME_SIZE (SPOOL_MAX_TEXT + 1)

/* Converts to UTF-8, cut at a whole character. Returns `buffer`, or NULL for NULL. */
const char *nvtx_narrow(const wchar_t *wide, char buffer[NVTX_NAME_SIZE]);

/* Keeps a copy of the text, while there is room. */
void nvtx_keep_name(const void *domain, const void *handle, const char *text);

/* NULL for a handle that was not kept. */
const char *nvtx_kept_name(const void *domain, const void *handle);

/* A handle that is the same for the same text, and never NULL. */
void *nvtx_handle_for(const char *text);
