/* Compares the modules and the shapes of two peaks. Each list first gets a row for each item of
 * either run. It is then sorted, so that rows with the same key are neighbours and can be merged.
 */
#include <stdlib.h>
#include <string.h>

#include "base/sorting.h"
#include "query/difference.h"
#include "query/model_names.h"
#include "query/modules.h"

static int larger_first(struct change a, struct change b)
{
    return compare_numbers(size_of_change(b), size_of_change(a));
}

static struct change on_one_side(uint64_t value, bool is_base)
{
    return is_base ? (struct change){.base = value} : (struct change){.now = value};
}

static void change_add(struct change *sum, struct change part)
{
    sum->base += part.base;
    sum->now += part.now;
}

static int module_key_order(const void *left, const void *right)
{
    const struct module_change *a = left, *b = right;
    int order = compare_texts(a->model, b->model);

    return order ? order : compare_texts(a->path, b->path);
}

static int module_order(const void *left, const void *right)
{
    const struct module_change *a = left, *b = right;
    int order = larger_first(a->at_peak_bytes, b->at_peak_bytes);

    return order ? order : module_key_order(a, b);
}

static void list_modules(struct space_change *space, const struct tensors *tensors, bool is_base)
{
    struct module_tree tree = module_tree_of(tensors);
    struct model_names names = model_names_of(tensors);

    for (size_t i = 0; i < tree.nodes.count; i++) {
        const struct module_node *node = &tree.nodes.items[i];
        struct module_change change = {.at_peak_bytes = on_one_side(node->own_bytes, is_base)};

        if (node->path) {
            change.model = must_strdup(model_name(&names, node->model));
            change.path = must_strdup(node->path);
        }
        ARRAY_PUSH(space->modules, change);
    }
    space->paths_are_ambiguous |= names.paths_are_ambiguous;
    model_names_clear(&names);
    module_tree_clear(&tree);
}

static void merge_modules(struct space_change *space)
{
    struct module_change *rows = space->modules.items;
    size_t count = space->modules.count, kept = 0;

    qsort(rows, count, sizeof(*rows), module_key_order);
    for (size_t i = 0; i < count; i++) {
        bool goes_on = i + 1 < count && module_key_order(&rows[i], &rows[i + 1]) == 0;

        if (goes_on)
            change_add(&rows[i + 1].at_peak_bytes, rows[i].at_peak_bytes);
        if (!goes_on && size_of_change(rows[i].at_peak_bytes)) {
            rows[kept++] = rows[i];
        } else {
            free(rows[i].model);
            free(rows[i].path);
        }
    }
    space->modules.count = kept;
    qsort(rows, kept, sizeof(*rows), module_order);
}

static int tensor_key_order(const void *left, const void *right)
{
    const struct tensor_change *a = left, *b = right;
    int order = (int)a->role - (int)b->role;

    if (!order)
        order = compare_texts(a->shape, b->shape);
    return order ? order : compare_texts(a->dtype, b->dtype);
}

static int tensor_order(const void *left, const void *right)
{
    const struct tensor_change *a = left, *b = right;
    int order = larger_first(a->at_peak_bytes, b->at_peak_bytes);

    return order ? order : tensor_key_order(a, b);
}

static void list_tensors(struct space_change *space, const struct tensors *tensors, bool is_base)
{
    for (size_t i = 0; i < tensors->rows.count; i++) {
        const struct tensor_row *row = &tensors->rows.items[i];

        ARRAY_PUSH(space->tensors, (struct tensor_change){row->shape, row->dtype, row->role,
                                                          on_one_side(row->blocks.bytes, is_base),
                                                          on_one_side(row->blocks.count, is_base)});
    }
}

static void merge_tensors(struct space_change *space)
{
    struct tensor_change *rows = space->tensors.items;
    size_t count = space->tensors.count, kept = 0;

    qsort(rows, count, sizeof(*rows), tensor_key_order);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && tensor_key_order(&rows[i], &rows[i + 1]) == 0) {
            change_add(&rows[i + 1].at_peak_bytes, rows[i].at_peak_bytes);
            change_add(&rows[i + 1].count, rows[i].count);
        } else if (size_of_change(rows[i].at_peak_bytes)) {
            rows[kept++] = rows[i];
        }
    }
    space->tensors.count = kept;
    qsort(rows, kept, sizeof(*rows), tensor_order);
}

void compare_tensors(struct space_change *space, const struct tensors *base,
                     const struct tensors *now)
{
    const struct tensors *sides[] = {base, now};

    space->has_modules = (!base || base->model_count) && (!now || now->model_count);
    space->has_tensors = (!base || base->shaped_bytes) && (!now || now->shaped_bytes);
    space->mapped_parameter_bytes = (struct change){base ? base->mapped_parameter_bytes : 0,
                                                    now ? now->mapped_parameter_bytes : 0};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i] && space->has_modules)
            list_modules(space, sides[i], i == 0);
        if (sides[i] && space->has_tensors)
            list_tensors(space, sides[i], i == 0);
    }
    if (space->modules.count)
        merge_modules(space);
    if (space->tensors.count)
        merge_tensors(space);
}
