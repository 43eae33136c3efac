/* A name for each model in a table of tensors, by which a reader can tell the models apart and two
 * runs can be compared. */
#pragma once

#include "model/tensors.h"

struct model_names {
    ARRAY(char *) by_number; /* NULL for a number that has no tensors */
    /* More than one model has submodules, so a path alone does not say which module it is. A loss
     * function that is a module of its own does not count. */
    bool paths_are_ambiguous;
};

/* A model is named by its class. Further models of that class are "Class #2", "Class #3" and so on,
 * in order of first use. */
struct model_names model_names_of(const struct tensors *tensors);
void model_names_clear(struct model_names *names);

/* The name is not escaped. It is NULL for model 0, which stands for no module. */
static inline const char *model_name(const struct model_names *names, uint32_t model)
{
    return model < names->by_number.count ? names->by_number.items[model] : NULL;
}
