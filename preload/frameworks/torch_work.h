/* Labels each of PyTorch's tensors with the phase and the module that its thread is working on. */
#pragma once

#include "../loader/objects.h"

/* Whether this thread is within a node of the backward pass. Call it while muted. */
bool torch_is_in_backward(void);

/* Call it once, with libtorch_cpu. */
void torch_work_init(const struct object *library);
