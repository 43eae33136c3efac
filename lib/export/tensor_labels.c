#include "export/tensor_labels.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/tensors/tables.h"
#include "base/sorting.h"

struct named_model {
    uint64_t serial_plus_1;
    const char *name;
};

static void name_model(struct model_namer *namer, const struct stack_table *stacks, uint32_t serial)
{
    const char *class_name = module_name_of(stacks, serial).class_name;

    if (!class_name || MAP_FIND(struct named_model, &namer->by_serial, (uint64_t)serial + 1))
        return;

    uint32_t index = names_index(&namer->texts, class_name);
    while (namer->uses.count <= index)
        ARRAY_PUSH(namer->uses, 0);

    uint32_t nth = ++namer->uses.items[index];
    char *numbered = must_format("%s #%" PRIu32, class_name, nth);
    MAP_INSERT(struct named_model, &namer->by_serial, (uint64_t)serial + 1)->name =
        names_copy(&namer->texts, nth > 1 ? numbered : class_name);
    free(numbered);
}

/* Models are numbered by their serials, as in the report, and not by whose tensor comes first. */
static void name_new_models(struct model_namer *namer, const struct stack_table *stacks)
{
    ARRAY(uint64_t) serials = {0};

    for (; namer->nodes_read < stacks->nodes.count; namer->nodes_read++) {
        const struct frame *frame = &stacks->nodes.items[namer->nodes_read].frame;

        if (frame->kind == FRAME_MODULE_NAME)
            ARRAY_PUSH(serials, frame->number);
    }
    sort_u64(serials.items, serials.count);
    for (size_t i = 0; i < serials.count; i++)
        name_model(namer, stacks, (uint32_t)serials.items[i]);
    free(serials.items);
}

const char *model_namer_find(struct model_namer *namer, const struct stack_table *stacks,
                             struct module_name module)
{
    name_new_models(namer, stacks);

    const struct named_model *model =
        MAP_FIND(struct named_model, &namer->by_serial, (uint64_t)module.outermost + 1);
    return model ? model->name : NULL;
}

void model_namer_clear(struct model_namer *namer)
{
    map_clear(&namer->by_serial);
    names_clear(&namer->texts);
    free(namer->uses.items);
}

/* Most tensors are young, so the search begins with the latest evaluation. */
static bool is_in_evaluation(const struct step_info *step_info, uint64_t time_us)
{
    for (size_t i = step_info->evaluations.count; i--;) {
        if (step_info->evaluations.items[i].begin_us <= time_us)
            return time_us <= step_info->evaluations.items[i].end_us;
    }
    return false;
}

enum run_phase phase_of_tensor(const struct process_context *context, enum phase_fact fact,
                               uint64_t time_us)
{
    return run_phase_of(fact, fact == PHASE_FACT_INFERENCE &&
                                  is_in_evaluation(context->step_info, time_us));
}
