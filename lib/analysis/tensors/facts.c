#include "analysis/tensors/facts.h"

#include <stdlib.h>

#include "base/sorting.h"

#define ANY_MODULE UINT64_MAX
#define ANY_SHAPE 0
#define MOST_MAKERS 8

/* Tensors are compared with parameters in these forms. */
struct shape_keys {
    /* Ignores the order of the dimensions and those of size 1, because backward computes a weight's
     * gradient transposed and a bias's as one row. It is 0 if the shape is unknown. */
    uint64_t unordered;
    /* The same without the first dimension, along which FSDP shards, and without the last. */
    uint64_t without_first, without_last;
    /* Flattens all dimensions but the last, as a linear layer does, and includes the dtype. */
    uint64_t flat;
};

/* A shape that a module's parameter has. Each is also entered for ANY_MODULE, and without its first
 * dimension. Each module that has any parameter is also entered with ANY_SHAPE. */
struct known_parameter {
    uint64_t key;
    const char *dtype;
};

/* The first few modules whose forward pass allocated a tensor of one flat shape. */
struct forward_shape {
    uint64_t flat;
    uint32_t makers[MOST_MAKERS], count;
};

static uint64_t hash_of_size(uint64_t size)
{
    return size == 1 ? 0 : hash_bytes(&size, sizeof(size));
}

static struct shape_keys keys_of(const struct block_label *label)
{
    uint64_t unordered = 0, rows = 1, last = 1;

    if (!label->shape)
        return (struct shape_keys){0};
    for (const char *text = label->shape; *text;) {
        char *end;

        rows *= last;
        last = strtoull(text, &end, 10);
        unordered += hash_of_size(last);
        text = end + (*end == ',');
    }
    return (struct shape_keys){
        .unordered = hash_numbers(unordered, 0, 0),
        .without_first = hash_numbers(
            unordered - (*label->shape ? hash_of_size(strtoull(label->shape, NULL, 10)) : 0), 1, 0),
        .without_last = hash_numbers(unordered - hash_of_size(last), 1, 0),
        .flat = hash_numbers(rows, last, (uintptr_t)label->dtype),
    };
}

/* ---- Reading the labels */

static void add_parameter(struct tensor_facts *facts, const struct block_label *label)
{
    struct shape_keys shape = keys_of(label);
    const uint64_t keys[] = {
        hash_numbers(shape.unordered, label->module, 0),
        hash_numbers(shape.unordered, ANY_MODULE, 0),
        hash_numbers(shape.without_first, label->module, 0),
        hash_numbers(ANY_SHAPE, label->module, 0),
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        MAP_INSERT(struct known_parameter, &facts->parameters, keys[i])->dtype = label->dtype;
}

static void add_forward_shape(struct tensor_facts *facts, const struct block_label *label)
{
    struct forward_shape *shape =
        MAP_INSERT(struct forward_shape, &facts->forward_shapes, keys_of(label).flat);

    if (shape->count < MOST_MAKERS)
        shape->makers[shape->count++] = label->module;
}

static bool is_forward(enum phase_fact phase)
{
    return phase != PHASE_FACT_NONE && phase != PHASE_FACT_BACKWARD &&
           phase != PHASE_FACT_OPTIMIZER;
}

/* The table of labels is read instead of the events, because it survives a wrap. */
void facts_read_labels(struct tensor_facts *facts, const struct replayed_process *process)
{
    const struct stack_table *stacks = &process->stacks;

    while (facts->nodes_read < stacks->nodes.count) {
        uint32_t kind = stacks->nodes.items[facts->nodes_read++].frame.kind;

        if (kind == FRAME_PYTHON &&
            (purpose_of(&facts->purposes, stacks, (uint32_t)facts->nodes_read) &
             PURPOSE_UNSHARDING))
            facts->is_sharded = true;
        if (kind != FRAME_PHASE && kind != FRAME_SHAPE && kind != FRAME_ROLE)
            continue;

        struct block_label label = label_of(stacks, (uint32_t)facts->nodes_read);
        if (label.phase)
            facts->phases |= 1U << label.phase;
        facts->has_parameters |= label.role == ROLE_FACT_PARAMETER;
        if (label.shape && (label.role == ROLE_FACT_PARAMETER || label.role == ROLE_FACT_GRADIENT))
            add_parameter(facts, &label);
        else if (label.shape && !label.role && is_forward(label.phase))
            add_forward_shape(facts, &label);
    }
    facts->has_parameters |= process->ledger.mapped.count > 0;
}

/* ---- Lifetimes */

static void follow_batches(struct tensor_facts *facts, const struct process_context *context,
                           const struct block *block, const struct block_label *label)
{
    bool was_at_anchor = facts->is_at_anchor;

    facts->is_at_anchor = false;
    if (!label->phase)
        return;
    if (label->phase != PHASE_FACT_INFERENCE || !block->origin.stack) {
        facts->batch_anchor = 0;
        return;
    }

    uint64_t place =
        place_in_script(&facts->purposes, &context->process->stacks, block->origin.stack);
    uint64_t anchor = hash_numbers(place, label->module, 0);
    if (!facts->batch_anchor)
        facts->batch_anchor = anchor;
    facts->is_at_anchor = anchor == facts->batch_anchor;
    if (facts->is_at_anchor && !was_at_anchor) {
        facts->batch_begins[1] = facts->batch_begins[0];
        facts->batch_begins[0] = block->id;
    }
}

/* Identifies the innermost line of Python, whoever called it. It is 0 if there is none. */
static uint64_t python_line_of(const struct stack_table *stacks, uint32_t stack)
{
    for (const struct stack_node *node; (node = stack_node(stacks, stack)); stack = node->parent) {
        if (node->frame.kind == FRAME_PYTHON)
            return hash_numbers(node->frame.file, node->frame.number, 0);
    }
    return 0;
}

static void follow_evaluations(struct tensor_facts *facts, const struct process_context *context,
                               const struct block *block, enum phase_fact phase)
{
    bool is_evaluating = facts->has_trained && context->step_info->evaluating;

    if (is_evaluating != facts->evaluation_edges.count % 2)
        ARRAY_PUSH(facts->evaluation_edges, block->id);
    if (context->step_info->evaluating || !context->now->steps->in_step)
        return;
    facts->has_trained |= phase == PHASE_FACT_BACKWARD;

    uint64_t line = phase ? 0 : python_line_of(&context->process->stacks, block->origin.stack);
    if (line)
        MAP_INSERT(uint64_t, &facts->training_lines, line);
}

void facts_follow(struct tensor_facts *facts, const struct process_context *context,
                  const struct event *event)
{
    if (event->kind == EVENT_RESUME) {
        facts_read_labels(facts, context->process);
        if (facts->phases && !facts->first_work_block)
            facts->first_work_block = 1;
    }
    if ((event->kind != EVENT_ALLOC && event->kind != EVENT_REPLACE) || !event->made.origin.label)
        return;

    struct block_label label = label_of(&context->process->stacks, event->made.origin.label);
    if (label.phase && !facts->first_work_block)
        facts->first_work_block = event->made.id;
    follow_batches(facts, context, &event->made, &label);
    follow_evaluations(facts, context, &event->made, label.phase);
}

struct tensor_life life_of(const struct tensor_facts *facts, const struct process_context *context,
                           const struct block *block, bool is_freed)
{
    uint32_t begins = context->now->steps->step_count - block->steps_before;

    return (struct tensor_life){
        .blocks = {1, block->size},
        .origin = block->origin,
        .updates = updates_lived(&context->process->ledger, block),
        .begins = (uint8_t)(begins < 2 ? begins : 2),
        .is_freed = is_freed,
        .in_step = block->in_step,
        .is_from_setup = !facts->first_work_block || block->id < facts->first_work_block,
        .outlived_batch = block->id < facts->batch_begins[1],
        .is_from_evaluation = count_below(facts->evaluation_edges.items,
                                          facts->evaluation_edges.count, block->id + 1) %
                              2,
    };
}

/* ---- Roles */

struct judged_tensor {
    const struct tensor_facts *facts;
    struct block_label label;
    struct shape_keys keys;
};

static const struct known_parameter *find_parameter(const struct judged_tensor *tensor,
                                                    uint64_t shape, uint64_t module)
{
    return MAP_FIND(struct known_parameter, &tensor->facts->parameters,
                    hash_numbers(shape, module, 0));
}

static bool is_like_parameter(const struct judged_tensor *tensor, uint64_t module)
{
    return find_parameter(tensor, tensor->keys.unordered, module);
}

static bool is_like_whole_of_shard(const struct judged_tensor *tensor)
{
    return tensor->facts->is_sharded &&
           (find_parameter(tensor, tensor->keys.without_first, tensor->label.module) ||
            find_parameter(tensor, tensor->keys.without_last, tensor->label.module));
}

/* Whether the module uses a parameter of the tensor's shape, but in another dtype. One that has no
 * parameters of its own may use one that is tied to another module's. */
static bool may_be_cast_by(const struct judged_tensor *tensor, uint32_t module)
{
    bool is_owner = find_parameter(tensor, ANY_SHAPE, module);
    const struct known_parameter *known =
        find_parameter(tensor, tensor->keys.unordered, is_owner ? module : ANY_MODULE);

    return module && known && known->dtype != tensor->label.dtype;
}

/* A batch may happen to have as many rows as a weight. Activations then have a parameter's shape,
 * and so do their gradients. */
static bool is_like_activation(const struct judged_tensor *tensor)
{
    const struct forward_shape *shape =
        MAP_FIND(struct forward_shape, &tensor->facts->forward_shapes, tensor->keys.flat);

    for (uint32_t i = 0; shape && i < shape->count; i++) {
        if (!may_be_cast_by(tensor, shape->makers[i]))
            return true;
    }
    return false;
}

/* An activation's gradient is freed within moments, so a tensor that was never freed and fits its
 * own module's parameter is a gradient of a backward pass that was killed. */
static bool is_parameters_gradient(const struct judged_tensor *tensor, bool is_freed)
{
    if (!tensor->label.shape)
        return false;
    if (!is_like_parameter(tensor, ANY_MODULE))
        return is_like_whole_of_shard(tensor) && !is_like_activation(tensor);
    return !is_like_activation(tensor) ||
           (!is_freed && is_like_parameter(tensor, tensor->label.module));
}

static bool is_parameters_copy(const struct judged_tensor *tensor)
{
    return tensor->label.shape && may_be_cast_by(tensor, tensor->label.module) &&
           !is_like_activation(tensor);
}

static bool is_kept(const struct process_context *context, const struct tensor_life *life,
                    enum phase_fact phase)
{
    if (phase == PHASE_FACT_INFERENCE && life->outlived_batch)
        return true;
    return context->process->ledger.updates.iterations ? life->updates == 2 : life->begins == 2;
}

/* For a tensor that was allocated outside every module, such as a batch. */
static bool is_input_of_step(const struct process_context *context, const struct tensor_life *life,
                             unsigned purpose)
{
    if (purpose & (PURPOSE_NO_GRADIENT | PURPOSE_UPDATE | PURPOSE_OPTIMIZER))
        return false;
    return life->in_step && !context->step_info->evaluating;
}

/* An evaluation keeps each batch's outputs, or joins them to the earlier ones. Trainer joins those
 * of different lengths by filling a new tensor. A batch of inputs can be joined or fetched early
 * too, but it comes from a line that training also uses. */
static bool is_evaluation_output(const struct tensor_facts *facts, const struct stack_table *stacks,
                                 const struct tensor_life *life, enum phase_fact phase)
{
    if (!life->is_from_evaluation || life->updates == 2)
        return false;
    if (phase)
        return phase == PHASE_FACT_INFERENCE && life->outlived_batch;

    uint64_t line = python_line_of(stacks, life->origin.stack);
    if (!line || MAP_FIND(uint64_t, &facts->training_lines, line))
        return false;

    const char *op = operator_of(stacks, life->origin.stack);
    return life->outlived_batch ||
           (op && (strcmp(op, "aten::cat") == 0 || strcmp(op, "aten::new_full") == 0));
}

struct tensor_role role_by_facts(struct tensor_facts *facts, const struct process_context *context,
                                 const struct tensor_life *life)
{
    static const struct tensor_role told[ROLE_FACTS] = {
        [ROLE_FACT_PARAMETER] = {ROLE_PARAMETERS, TENSOR_PLAIN},
        [ROLE_FACT_BUFFER] = {ROLE_PARAMETERS, TENSOR_BUFFER},
        [ROLE_FACT_GRADIENT] = {ROLE_GRADIENTS, TENSOR_PLAIN},
        [ROLE_FACT_BUCKET] = {ROLE_GRADIENTS, TENSOR_BUCKET},
        [ROLE_FACT_OPTIMIZER_STATE] = {ROLE_OPTIMIZER, TENSOR_PLAIN},
        [ROLE_FACT_KV_CACHE] = {ROLE_ACTIVATIONS, TENSOR_KV_CACHE},
    };
    const struct stack_table *stacks = &context->process->stacks;
    struct block_label label = label_of(stacks, life->origin.label);

    if (label.role)
        return told[label.role];
    facts_read_labels(facts, context->process);

    unsigned purpose = purpose_of(&facts->purposes, stacks, life->origin.stack);
    if (purpose & PURPOSE_REDUCTION)
        return (struct tensor_role){ROLE_GRADIENTS, TENSOR_GRADIENT_TEMPORARY};
    if (purpose & PURPOSE_UNSHARDING)
        return (struct tensor_role){ROLE_OTHER, TENSOR_PARAMETER_COPY};
    /* The probe cannot label the state of a first update that was killed. */
    if ((purpose & PURPOSE_NEW_STATE) && !life->is_freed)
        return told[ROLE_FACT_OPTIMIZER_STATE];
    if (is_evaluation_output(facts, stacks, life, label.phase))
        return (struct tensor_role){ROLE_OTHER, TENSOR_EVALUATION_OUTPUT};
    if (label.phase == PHASE_FACT_OPTIMIZER || is_kept(context, life, label.phase))
        return (struct tensor_role){ROLE_OTHER, TENSOR_PLAIN};

    struct judged_tensor tensor = {facts, label, keys_of(&label)};
    if (label.phase == PHASE_FACT_BACKWARD && is_parameters_gradient(&tensor, life->is_freed))
        return (struct tensor_role){ROLE_GRADIENTS, TENSOR_GRADIENT_TEMPORARY};
    if (is_forward(label.phase) && is_parameters_copy(&tensor))
        return (struct tensor_role){ROLE_OTHER, TENSOR_PARAMETER_COPY};

    bool is_activation = label.phase || is_input_of_step(context, life, purpose);
    return (struct tensor_role){is_activation ? ROLE_ACTIVATIONS : ROLE_OTHER, TENSOR_PLAIN};
}

void facts_clear(struct tensor_facts *facts)
{
    purposes_clear(&facts->purposes);
    map_clear(&facts->parameters);
    map_clear(&facts->forward_shapes);
    map_clear(&facts->training_lines);
    free(facts->evaluation_edges.items);
}
