#include "query/model_names.h"

#include <stdlib.h>

static void number_namesakes(struct model_names *names)
{
    struct names classes = {0};
    size_t *uses = must_calloc(names->by_number.count + 1, sizeof(*uses));

    for (size_t i = 0; i < names->by_number.count; i++) {
        char *class_name = names->by_number.items[i];
        size_t nth = class_name ? ++uses[names_index(&classes, class_name)] : 0;

        if (nth > 1) {
            names->by_number.items[i] = must_format("%s #%zu", class_name, nth);
            free(class_name);
        }
    }
    names_clear(&classes);
    free(uses);
}

struct model_names model_names_of(const struct tensors *tensors)
{
    struct model_names names = {0};
    uint32_t with_submodules = 0;

    for (size_t i = 0; i < tensors->modules.count; i++) {
        const struct module_id *module = &tensors->modules.items[i].module;

        if (!module->path)
            continue;
        while (names.by_number.count <= module->model)
            ARRAY_PUSH(names.by_number, NULL);
        if (!names.by_number.items[module->model])
            names.by_number.items[module->model] =
                must_strdup(module->model_class ? module->model_class : "(unnamed model)");
        if (*module->path) {
            names.paths_are_ambiguous |= with_submodules && with_submodules != module->model;
            with_submodules = module->model;
        }
    }
    number_namesakes(&names);
    return names;
}

void model_names_clear(struct model_names *names)
{
    for (size_t i = 0; i < names->by_number.count; i++)
        free(names->by_number.items[i]);
    free(names->by_number.items);
    *names = (struct model_names){0};
}
