/* The TensorFlow operator that a thread is running. */
#pragma once

#include <stdbool.h>

/* Call it within an allocation, with any address in TensorFlow's library. If it returns true, call
 * operator_end() afterwards. */
bool begin_tensorflow_operator(const void *framework);
