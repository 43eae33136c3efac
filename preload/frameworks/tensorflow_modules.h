/* Which Keras layer or name scope a tensor of TensorFlow's belongs to.
 * docs/internals/frameworks.md gives the rules. Any thread may call these, and they keep errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the module's serial, or 0. `name` is that of the running operator, and may be empty. Call
 * it while muted. */
uint32_t tensorflow_module(const char *name, size_t length);

/* Call it when this thread's eager operator has ended. */
void tensorflow_end_eager_operator(void);
