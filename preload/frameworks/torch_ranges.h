/* PyTorch's named ranges: the user's record_function(), and those around an optimizer's step.
 *
 * `address` tells open ranges apart, and is never read. They may end in any order and on any
 * thread. */
#pragma once

void torch_range_begin(const void *address, const char *name);
void torch_range_end(const void *address);
