/* How tensors, their roles and their modules are shown to the user. Each phrase is escaped. */
#pragma once

#include "query/model_names.h"
#include "text/text.h"

/* "float32[8, 1024, 50257]", or "(shape unknown)" if `shape` is NULL. */
struct phrase shape_phrase(const char *dtype, const char *shape, int columns);

/* "optimizer state", "activations" and so on. */
const char *role_label(enum role role);

/* The same, but more exact where the kind allows it, as in "KV cache". */
const char *tensor_label(enum role role, enum tensor_kind kind);

/* "layers.3.mlp", or "Teacher: layers.3.mlp" if `model` is given. The path "" gives only the model,
 * and NULL gives "(no module)". A path that is too wide loses its middle. */
struct phrase module_phrase(const char *model, const char *path, int columns);

/* Whether a path says too little without its model, as "" does, or a Sequential's "2". */
bool path_needs_model(const char *path, bool paths_are_ambiguous);

/* The `model` for module_phrase(): NULL if the path says enough. */
const char *model_to_show(const struct model_names *names, uint32_t model, const char *path);
