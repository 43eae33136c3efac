/* The folded tree of modules, and the rows that explain a peak. */
#include "query/modules.h"

#include <stdlib.h>

#include "base/phrase.h"
#include "unit.h"

struct example {
    struct tensors tensors;
    struct names names;
};

static void add(struct example *example, struct module_id module, enum role role, const char *shape,
                uint64_t bytes)
{
    struct module_row row = {.module = module, .at_peak_bytes = bytes};

    row.role_bytes[role] = bytes;
    ARRAY_PUSH(example->tensors.modules, row);
    ARRAY_PUSH(
        example->tensors.rows,
        (struct tensor_row){.shape = shape, .blocks = {1, bytes}, .role = role, .module = module});
}

static struct module_id in_block(struct example *example, int block, const char *rest)
{
    const char *path = names_copy(&example->names, phrase_format("h.%d.%s", block, rest).text);

    return (struct module_id){path, "Linear", 1, "GPT"};
}

/* Its peak is 10,000 bytes. */
static struct example transformer(void)
{
    struct example example = {0};

    add(&example, (struct module_id){"head", "Linear", 1, "GPT"}, ROLE_ACTIVATIONS, "8,500", 3000);
    add(&example, (struct module_id){"head", "Linear", 2, "Teacher"}, ROLE_PARAMETERS, "5", 700);
    for (int block = 0; block < 10; block++) {
        add(&example, in_block(&example, block, "mlp.up"), ROLE_ACTIVATIONS, "8,64", 250);
        add(&example, in_block(&example, block, "mlp.down"), ROLE_ACTIVATIONS, "8,16", 150);
        add(&example, in_block(&example, block, "attn.in"), ROLE_ACTIVATIONS, "8,12", 120);
        add(&example, in_block(&example, block, "attn.out"), ROLE_ACTIVATIONS, "8,10", 100);
    }
    add(&example, (struct module_id){0}, ROLE_OTHER, NULL, 100);
    return example;
}

static void example_clear(struct example *example)
{
    free(example->tensors.modules.items);
    free(example->tensors.rows.items);
    names_clear(&example->names);
}

static void assert_tree(struct example *example, const char *expected)
{
    struct module_tree tree = module_tree_of(&example->tensors);
    char *text = must_strdup("");

    for (size_t i = 0; i < tree.nodes.count; i++) {
        const struct module_node *node = &tree.nodes.items[i];

        append_format(&text, "%u:%s %s x%u +%zu %u|", node->model, node->path ? node->path : "-",
                      node->class_name ? node->class_name : "?", node->repeats, node->descendants,
                      (unsigned)node->at_peak_bytes);
    }
    assert_string_equal(text, expected);
    free(text);
    module_tree_clear(&tree);
    example_clear(example);
}

static void assert_groups(struct tensor_groups groups, const char *expected)
{
    char *text = must_strdup("");

    for (size_t i = 0; i < groups.list.count; i++) {
        const struct tensor_group *group = &groups.list.items[i];

        append_format(&text, "%u:%s %u %ux[%s]|", group->main->module.model,
                      group->path ? group->path : "-", (unsigned)group->blocks.bytes,
                      (unsigned)group->main_blocks.count,
                      group->main->shape ? group->main->shape : "?");
    }
    assert_string_equal(text, expected);
    free(text);
    tensor_groups_clear(&groups);
}

static void repeated_blocks_are_folded_and_models_stay_apart(void **state)
{
    struct example example = transformer();

    (void)state;
    assert_tree(&example, "1: GPT x1 +9 9200|1:h ? x1 +7 6200|1:h.* ? x10 +6 6200|"
                          "1:h.*.mlp ? x10 +2 4000|1:h.*.mlp.up Linear x10 +0 2500|"
                          "1:h.*.mlp.down Linear x10 +0 1500|1:h.*.attn ? x10 +2 2200|"
                          "1:h.*.attn.in Linear x10 +0 1200|1:h.*.attn.out Linear x10 +0 1000|"
                          "1:head Linear x1 +0 3000|2: Teacher x1 +1 700|2:head Linear x1 +0 700|"
                          "0:- ? x1 +0 100|");
}

static void the_layers_of_a_sequential_are_folded_by_class(void **state)
{
    static const char *const paths[] = {"0", "1", "2", "3", "4"};
    static const char *const classes[] = {"Linear", "ReLU"};
    struct example example = {0};

    (void)state;
    for (unsigned i = 0; i < COUNT_OF(paths); i++)
        add(&example, (struct module_id){paths[i], classes[i % 2], 1, "Sequential"},
            ROLE_ACTIVATIONS, "1", 1 << i);
    assert_tree(&example, "1: Sequential x1 +3 31|1:* Linear x3 +0 21|1:3 ReLU x1 +0 8|"
                          "1:1 ReLU x1 +0 2|");
}

static void the_rows_that_explain_a_peak_go_as_deep_as_their_number_allows(void **state)
{
    struct example example = transformer();

    (void)state;
    assert_groups(peak_explained(&example.tensors, 1), "1: 9200 1x[8,500]|");
    assert_groups(peak_explained(&example.tensors, 3),
                  "1:h.*.mlp 4000 10x[8,64]|1:head 3000 1x[8,500]|1:h.*.attn 2200 10x[8,12]|");
    assert_groups(tensors_folded(&example.tensors),
                  "1:head 3000 1x[8,500]|1:h.*.mlp.up 2500 10x[8,64]|1:h.*.mlp.down 1500 10x[8,16]|"
                  "1:h.*.attn.in 1200 10x[8,12]|1:h.*.attn.out 1000 10x[8,10]|2:head 700 1x[5]|"
                  "0:- 100 1x[?]|");
    example_clear(&example);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeated_blocks_are_folded_and_models_stay_apart),
        cmocka_unit_test(the_layers_of_a_sequential_are_folded_by_class),
        cmocka_unit_test(the_rows_that_explain_a_peak_go_as_deep_as_their_number_allows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
