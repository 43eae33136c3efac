/* Each of ATen's operators is dispatched by a function of its own, such as at::_ops::mm::call. Once
 * a callback has told that function's name, the native frames tell it too, at far less cost. */
#pragma once

#include "../loader/objects.h"

/* Call it once, while muted, with libtorch_cpu. */
void list_torch_code(const struct object *library);

/* Whether the operator that asks for its callbacks from this address can do without them. If not,
 * pass the name that the thread's next callback gets to the second. */
bool torch_code_is_named(const void *caller);
void name_torch_code(const char *name);
