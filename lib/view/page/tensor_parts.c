/* The page's data on the tensors at a space's peak: the tree of modules, and the table of shapes.
 */
#include <stdlib.h>

#include "query/modules.h"
#include "text/tensor_text.h"
#include "view/page/parts.h"

static bool has_modules(const struct tensors *tensors)
{
    return tensors && tensors->model_count;
}

/* [depth, name, class, repeats, submodules left out, own bytes, mapped bytes, bytes of each role]
 */
static void put_module(struct json_writer *json, const struct module_node *node, const bool *chosen,
                       const struct model_names *models)
{
    size_t left_out = 0;

    for (size_t i = 1; i <= node->descendants; i += node[i].descendants + 1)
        left_out += !chosen[i];
    json_begin_array(json, NULL, JSON_FLAT);
    json_put_number(json, NULL, node->depth);
    put_user_text(json, NULL, node->depth ? node->name : model_name(models, node->model),
                  NAME_BYTES);
    put_user_text(json, NULL, node->depth ? node->class_name : NULL, NAME_BYTES);
    json_put_number(json, NULL, node->repeats);
    json_put_number(json, NULL, left_out);
    json_put_number(json, NULL, node->own_bytes);
    json_put_number(json, NULL, node->mapped_bytes);
    put_numbers(json, NULL, node->role_bytes, ROLE_COUNT);
    json_end_array(json);
}

/* A module comes before its submodules and is at least as large, so the largest modules still form
 * a tree. */
void put_page_modules(struct json_writer *json, const struct page_topic *topic, size_t limit)
{
    if (!has_modules(topic->space->tensors))
        return;

    struct module_tree tree = module_tree_of(topic->space->tensors);
    struct model_names models = model_names_of(topic->space->tensors);
    const struct module_node *nodes = tree.nodes.items;
    uint64_t *weights = must_calloc(tree.nodes.count + 1, sizeof(uint64_t));
    bool *chosen = must_calloc(tree.nodes.count + 1, sizeof(bool));
    size_t left_out = 0;

    for (size_t i = 0; i < tree.nodes.count; i++)
        weights[i] = nodes[i].at_peak_bytes + nodes[i].mapped_bytes;
    choose_largest(weights, tree.nodes.count, limit, chosen);
    json_begin_array(json, "list", JSON_FLAT);
    for (size_t i = 0; i < tree.nodes.count; i++) {
        if (chosen[i])
            put_module(json, &nodes[i], &chosen[i], &models);
        left_out += !chosen[i] && !nodes[i].depth;
    }
    json_end_array(json);
    json_put_number(json, "models_left_out", left_out);
    free(chosen);
    free(weights);
    model_names_clear(&models);
    module_tree_clear(&tree);
}

/* [dtype, shape, count, bytes, role, its label, model, module, operator, site, inner site] */
static void put_group(struct json_writer *json, const struct tensor_group *group,
                      const struct model_names *models)
{
    const struct tensor_row *row = group->main;

    json_begin_array(json, NULL, JSON_FLAT);
    put_user_text(json, NULL, row->dtype, WORD_BYTES);
    put_user_text(json, NULL, row->shape, NAME_BYTES);
    json_put_number(json, NULL, group->blocks.count);
    json_put_number(json, NULL, group->blocks.bytes);
    json_put_number(json, NULL, row->role);
    json_put_text(json, NULL, tensor_label(row->role, row->kind));
    put_user_text(json, NULL, model_to_show(models, row->module.model, group->path), NAME_BYTES);
    put_user_text(json, NULL, group->path, LINE_BYTES);
    put_user_text(json, NULL, row->op, NAME_BYTES);
    put_page_site(json, NULL, &row->site);
    put_page_site(json, NULL, site_is_known(&row->inner) ? &row->inner : &row->site);
    json_end_array(json);
}

void put_page_tensors(struct json_writer *json, const struct page_topic *topic, size_t limit)
{
    const struct tensors *tensors = topic->space->tensors;

    if (!tensors || !tensors->shaped_bytes)
        return;

    struct tensor_groups groups = tensors_folded(tensors);
    struct model_names models = model_names_of(tensors);
    struct tally rest = {0};

    json_begin_array(json, "list", JSON_FLAT);
    for (size_t i = 0; i < groups.list.count; i++) {
        if (i < limit)
            put_group(json, &groups.list.items[i], &models);
        else
            tally_add(&rest, groups.list.items[i].blocks);
    }
    json_end_array(json);
    put_numbers(json, "rest", (uint64_t[]){rest.count, rest.bytes}, 2);
    model_names_clear(&models);
    tensor_groups_clear(&groups);
}
