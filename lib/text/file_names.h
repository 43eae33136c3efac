/* Names for the files that views write. The caller frees each result. */
#pragma once

#include "base/names.h"

/* "train" for `python3 -u src/train.py --lr 3`, for `python -m pkg.train` and for `./train`. */
char *script_name(const char *const *command, size_t count);

/* Makes a user's text safe as a part of a file's name. The result is short and visible, cannot be
 * taken for a path or an option, and needs no quotes in a shell. Different texts may give the same
 * result. */
char *file_name_part(const char *text);

/* Returns a copy of the name or, if that is taken, the first free one of NAME-2, NAME-3 and so on.
 * Adds the result to `taken`, and frees `name`. */
char *claim_name(struct names *taken, char *name);
