/* Names for the files that views write. The caller frees each result. */
#pragma once

#include "base/names.h"

/* "train" for `python3 -u src/train.py --lr 3`, for `python -m pkg.train` and for `./train`. */
char *script_name(const char *const *command, size_t count);

/* The text as a part of a file's name: short, visible, no path, no option, and needing no quotes in
 * a shell. Different texts may give the same part. */
char *file_name_part(const char *text);

/* The name, or if it is taken, the first free one of NAME-2, NAME-3, ... Frees `name`. */
char *claim_name(struct names *taken, char *name);
