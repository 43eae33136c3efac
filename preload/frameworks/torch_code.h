/* Each of ATen's operators is dispatched by its own function, such as at::_ops::mm::call. Once one
 * callback has given that operator's name, the native frames are enough to identify it, which costs
 * far less than a callback. */
#pragma once

#include "../loader/objects.h"

/* Call it once, while muted, with libtorch_cpu. */
void list_torch_code(const struct object *library);

/* Whether the operator that is asking for its callbacks from the address `caller` can be identified
 * without them. If not, call name_torch_code() with the name that the thread's next callback
 * gets. */
bool torch_code_is_named(const void *caller);
void name_torch_code(const char *name);
