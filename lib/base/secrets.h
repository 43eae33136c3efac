/* Replaces secrets with "***", in place. docs/privacy.md says what counts as one.
 *
 * The text never grows, and no word of a command or line of source comes or goes. Nothing
 * here allocates, so the library can use it too. */
#pragma once

#include <stddef.h>

/* For words that each end with a NUL, though the last may have been cut off. Returns their size. */
size_t mask_command(char *words, size_t size);

/* For source code, in which the value of a secret name is masked only if it is written out:
 * `token = next(tokens)` stays. Returns the size. */
size_t mask_source(char *text, size_t size);
