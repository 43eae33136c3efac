/* Replaces secrets with "***", in place. docs/privacy.md says what counts as one.
 *
 * The text never grows, and the number of a command's words or a file's lines never changes.
 * Nothing here allocates, so libmemtrace.so can use it. */
#pragma once

#include <stddef.h>

/* Masks a command line whose words each end with a NUL, though the last may have been cut off.
 * Returns the new size. */
size_t mask_command(char *words, size_t size);

/* Masks source code. The value of a secret name is masked only if it is a literal, so `token =
 * next(tokens)` stays. Returns the new size. */
size_t mask_source(char *text, size_t size);
