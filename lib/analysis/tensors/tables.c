#include "analysis/tensors/tables.h"

#include <stdlib.h>

#include "base/sorting.h"
#include "model/sites.h"

/* ---- Models and modules */

struct calling_model {
    uint64_t key;
    uint32_t outermost;
    bool is_ambiguous;
};

/* The calls of modules in a stack: how many are nested, and the stack's node for the outermost. */
struct module_calls {
    uint32_t depth, outermost;
};

static struct module_calls module_calls_in(const struct stack_table *stacks, uint32_t stack)
{
    struct module_calls calls = {0};

    for (const struct stack_node *node; (node = stack_node(stacks, stack)); stack = node->parent) {
        const char *name =
            node->frame.kind == FRAME_PYTHON ? stack_text(stacks, node->frame.name) : NULL;
        const char *dot = name ? strrchr(name, '.') : NULL;

        if (name && strcmp(dot ? dot + 1 : name, "_call_impl") == 0)
            calls = (struct module_calls){calls.depth + 1, stack};
    }
    return calls;
}

void models_find_callers(struct model_numbers *models, const struct stack_table *stacks,
                         const struct peak_tensors *peak)
{
    struct map real_models = {0}, by_call = {0};

    for (size_t i = 0; i < peak->list.count; i++) {
        struct origin origin = peak->list.items[i].life.origin;
        struct block_label label = label_of(stacks, origin.label);
        struct module_name name = module_name_of(stacks, label.module);

        if (!name.path || (!*name.path && !label.role))
            continue;
        MAP_INSERT(uint64_t, &real_models, name.outermost + 1ULL);

        uint32_t call = label.role ? 0 : module_calls_in(stacks, origin.stack).outermost;
        if (!call)
            continue;

        struct calling_model *model = MAP_INSERT(struct calling_model, &by_call, call);
        model->is_ambiguous |= model->outermost && model->outermost != name.outermost;
        model->outermost = name.outermost;
    }
    for (size_t i = 0; i < peak->list.count; i++) {
        struct origin origin = peak->list.items[i].life.origin;
        uint32_t module = label_of(stacks, origin.label).module;
        const char *path = module_name_of(stacks, module).path;

        if (!path || *path || MAP_FIND(uint64_t, &real_models, module + 1ULL))
            continue;

        struct module_calls calls = module_calls_in(stacks, origin.stack);
        const struct calling_model *model =
            calls.depth > 1 ? MAP_FIND(struct calling_model, &by_call, calls.outermost) : NULL;
        if (model && !model->is_ambiguous)
            MAP_INSERT(struct calling_model, &models->callers, module + 1ULL)->outermost =
                model->outermost;
    }
    map_clear(&real_models);
    map_clear(&by_call);
}

static struct module_name name_in_model(const struct model_numbers *models,
                                        const struct stack_table *stacks, uint32_t module)
{
    const struct calling_model *caller =
        MAP_FIND(struct calling_model, &models->callers, module + 1ULL);

    return module_name_of(stacks, caller ? caller->outermost : module);
}

void models_add(struct model_numbers *models, const struct stack_table *stacks, uint32_t module)
{
    struct module_name name = name_in_model(models, stacks, module);

    if (name.path)
        ARRAY_PUSH(models->outermost, name.outermost);
}

void models_sort(struct model_numbers *models)
{
    uint64_t *serials = models->outermost.items;
    size_t kept = 0;

    sort_u64(serials, models->outermost.count);
    for (size_t i = 0; i < models->outermost.count; i++) {
        if (!kept || serials[kept - 1] != serials[i])
            serials[kept++] = serials[i];
    }
    models->outermost.count = kept;
}

const char *text_in_model(const struct table_sources *sources, const char *text)
{
    return text ? names_copy(&sources->context->model->names, text) : NULL;
}

struct module_id module_id_of(const struct table_sources *sources, uint32_t serial)
{
    const struct stack_table *stacks = &sources->context->process->stacks;
    struct module_name name = name_in_model(&sources->models, stacks, serial);

    if (!name.path)
        return (struct module_id){0};

    const char *model_class = module_name_of(stacks, name.outermost).class_name;
    size_t earlier = count_below(sources->models.outermost.items, sources->models.outermost.count,
                                 name.outermost);
    return (struct module_id){
        .path = text_in_model(sources, name.path),
        .class_name = text_in_model(sources, *name.class_name ? name.class_name : NULL),
        .model = (uint32_t)earlier + 1,
        .model_class = text_in_model(sources, model_class && *model_class ? model_class : NULL),
    };
}

enum run_phase run_phase_of(enum phase_fact fact, bool is_evaluation)
{
    switch (fact) {
    case PHASE_FACT_FORWARD:
        return PHASE_FORWARD;
    case PHASE_FACT_BACKWARD:
    case PHASE_FACT_RECOMPUTATION:
        return PHASE_BACKWARD;
    case PHASE_FACT_OPTIMIZER:
        return PHASE_OPTIMIZER;
    case PHASE_FACT_INFERENCE:
        return is_evaluation ? PHASE_EVALUATION : PHASE_INFERENCE;
    case PHASE_FACT_GENERATION:
        return PHASE_GENERATION;
    default:
        return PHASE_UNKNOWN;
    }
}

/* ---- Order */

static int compare_names(const char *a, const char *b)
{
    if (a == b)
        return 0;
    return a && b ? strverscmp(a, b) : a ? -1 : 1;
}

static int compare_modules(const struct module_id *a, const struct module_id *b)
{
    int order = compare_numbers(a->model, b->model);

    return order ? order : compare_names(a->path, b->path);
}

static int tensors_by_content(const void *left, const void *right)
{
    const struct tensor_row *a = left, *b = right;
    int order = compare_modules(&a->module, &b->module);

    order = order ? order : compare_numbers(a->role, b->role);
    order = order ? order : compare_numbers(a->kind, b->kind);
    order = order ? order : compare_numbers(a->phase, b->phase);
    order = order ? order : compare_names(a->shape, b->shape);
    order = order ? order : compare_names(a->dtype, b->dtype);
    order = order ? order : compare_names(a->op, b->op);
    order = order ? order : site_compare(&a->site, &b->site);
    return order ? order : site_compare(&a->inner, &b->inner);
}

static int largest_tensors_first(const void *left, const void *right)
{
    const struct tensor_row *a = left, *b = right;
    int order = compare_numbers(b->blocks.bytes, a->blocks.bytes);

    return order ? order : tensors_by_content(a, b);
}

static int modules_by_name(const void *left, const void *right)
{
    const struct module_row *a = left, *b = right;

    return compare_modules(&a->module, &b->module);
}

static int largest_modules_first(const void *left, const void *right)
{
    const struct module_row *a = left, *b = right;
    int order = compare_numbers(b->at_peak_bytes, a->at_peak_bytes);

    order = order ? order : compare_numbers(b->mapped_bytes, a->mapped_bytes);
    return order ? order : modules_by_name(a, b);
}

/* ---- The table of tensors */

static enum run_phase phase_of_birth(const struct process_model *process,
                                     const struct space_model *space,
                                     const struct tensor_life *life, enum phase_fact fact)
{
    bool is_peak_evaluated = space->peak.phase == PHASE_EVALUATION;

    if (life->is_from_evaluation && (!fact || fact == PHASE_FACT_INFERENCE))
        return PHASE_EVALUATION;
    if (fact)
        return run_phase_of(fact, process->activity == ACTIVITY_TRAINING &&
                                      (!life->in_step || is_peak_evaluated));
    if (!process->activity || life->in_step)
        return PHASE_UNKNOWN;
    if (life->is_from_setup)
        return PHASE_SETUP;
    return is_peak_evaluated && !life->updates ? PHASE_EVALUATION : PHASE_UNKNOWN;
}

static struct tensor_row row_of(const struct table_sources *sources,
                                const struct space_model *space, const struct peak_tensor *tensor)
{
    const struct process_context *context = sources->context;
    const struct stack_table *stacks = &context->process->stacks;
    const struct tensor_life *life = &tensor->life;
    struct block_label label = label_of(stacks, life->origin.label);

    return (struct tensor_row){
        .shape = text_in_model(sources, label.shape),
        .dtype = text_in_model(sources, label.dtype),
        .blocks = life->blocks,
        .role = tensor->judged.role,
        .kind = tensor->judged.kind,
        .phase = phase_of_birth(sources->process, space, life, label.phase),
        .module = module_id_of(sources, label.module),
        .op = text_in_model(sources, operator_of(stacks, life->origin.stack)),
        .site = locate_site(context->locator, context->process, life->origin.stack),
        .inner = locate_telling_site(context->locator, context->process, life->origin.stack),
    };
}

/* Merges the rows that are equal from index `first` on, and then sorts the whole table. */
static void merge_tensors(struct tensors *tensors, size_t first)
{
    struct tensor_row *rows = tensors->rows.items;
    size_t kept = first;

    if (tensors->rows.count <= first)
        return;
    qsort(rows + first, tensors->rows.count - first, sizeof(*rows), tensors_by_content);
    for (size_t i = first; i < tensors->rows.count; i++) {
        if (kept > first && tensors_by_content(&rows[kept - 1], &rows[i]) == 0)
            tally_add(&rows[kept - 1].blocks, rows[i].blocks);
        else
            rows[kept++] = rows[i];
    }
    tensors->rows.count = tensors->rows.capacity = kept;
    qsort(rows, kept, sizeof(*rows), largest_tensors_first);
    tensors->rows.items = must_realloc(rows, kept, sizeof(*rows));
}

static void limit_tensors(struct tensors *tensors)
{
    for (size_t i = MAX_TENSOR_ROWS; i < tensors->rows.count; i++) {
        struct tensor_row *row = &tensors->rows.items[i];

        *row = (struct tensor_row){.blocks = row->blocks, .role = row->role, .kind = row->kind};
    }
    merge_tensors(tensors, MAX_TENSOR_ROWS);
}

static int tensors_by_call(const void *left, const void *right)
{
    const struct call_tensors *a = left, *b = right;
    int order = compare_numbers(a->call, b->call);

    order = order ? order : compare_modules(&a->module, &b->module);
    order = order ? order : compare_numbers(a->role, b->role);
    order = order ? order : compare_numbers(a->phase, b->phase);
    order = order ? order : compare_names(a->shape, b->shape);
    return order ? order : compare_names(a->dtype, b->dtype);
}

static void add_to_call(struct space_model *space, const struct tensor_row *row, uint32_t stack)
{
    const struct stack_call *found =
        MAP_FIND(struct stack_call, &space->sites->call_of_stack, (uint64_t)stack + 1);

    if (found && (row->shape || row->module.path))
        ARRAY_PUSH(space->tensors->by_call,
                   (struct call_tensors){found->call, row->shape, row->dtype, row->module,
                                         row->role, row->phase, row->blocks.bytes});
}

static void merge_by_call(struct tensors *tensors)
{
    struct call_tensors *rows = tensors->by_call.items;
    size_t kept = 0;

    if (!tensors->by_call.count)
        return;
    qsort(rows, tensors->by_call.count, sizeof(*rows), tensors_by_call);
    for (size_t i = 0; i < tensors->by_call.count; i++) {
        if (kept && tensors_by_call(&rows[kept - 1], &rows[i]) == 0)
            rows[kept - 1].bytes += rows[i].bytes;
        else
            rows[kept++] = rows[i];
    }
    tensors->by_call.count = kept;
}

static void add_tensors(struct space_model *space, const struct table_sources *sources,
                        const struct peak_tensors *peak)
{
    struct tensors *tensors = space->tensors;
    uint64_t left = space->peak.bytes;

    for (size_t i = 0; i < peak->list.count; i++) {
        const struct peak_tensor *tensor = &peak->list.items[i];

        /* Only a damaged trace has more blocks at its peak than the peak holds. */
        if (tensor->life.blocks.bytes > left) {
            tensors->rows.count = tensors->by_call.count = 0;
            left = space->peak.bytes;
            break;
        }
        left -= tensor->life.blocks.bytes;

        struct tensor_row row = row_of(sources, space, tensor);
        ARRAY_PUSH(tensors->rows, row);
        add_to_call(space, &row, tensor->life.origin.stack);
    }
    if (left)
        ARRAY_PUSH(tensors->rows, (struct tensor_row){.blocks.bytes = left, .role = ROLE_OTHER});
    merge_tensors(tensors, 0);
    merge_by_call(tensors);
}

/* ---- The table of modules */

static void merge_modules(struct tensors *tensors)
{
    struct module_row *rows = tensors->modules.items;
    size_t kept = 0;

    if (!tensors->modules.count)
        return;
    qsort(rows, tensors->modules.count, sizeof(*rows), modules_by_name);
    for (size_t i = 0; i < tensors->modules.count; i++) {
        struct module_row row = rows[i];

        if (!kept || modules_by_name(&rows[kept - 1], &row) != 0) {
            tensors->model_count += row.module.model != (kept ? rows[kept - 1].module.model : 0);
            rows[kept++] = (struct module_row){.module = row.module};
        }
        rows[kept - 1].at_peak_bytes += row.at_peak_bytes;
        rows[kept - 1].mapped_bytes += row.mapped_bytes;
        for (enum role role = 0; role < ROLE_COUNT; role++)
            rows[kept - 1].role_bytes[role] += row.role_bytes[role];
    }
    tensors->modules.count = tensors->modules.capacity = kept;
    qsort(rows, kept, sizeof(*rows), largest_modules_first);
    tensors->modules.items = must_realloc(rows, kept, sizeof(*rows));
}

void tables_make(struct space_model *space, const struct table_sources *sources,
                 const struct peak_tensors *peak, const struct mapped_shares *mapped)
{
    struct tensors *tensors = space->tensors = must_calloc(1, sizeof(*tensors));

    add_tensors(space, sources, peak);
    for (size_t i = 0; i < tensors->rows.count; i++) {
        const struct tensor_row *row = &tensors->rows.items[i];
        uint64_t bytes = row->blocks.bytes;
        struct module_row part = {.module = row->module, .at_peak_bytes = bytes};

        part.role_bytes[row->role] = bytes;
        ARRAY_PUSH(tensors->modules, part);
        space->roles.bytes[row->role] += bytes;
        tensors->shaped_bytes += row->shape ? bytes : 0;
        tensors->named_bytes += row->module.path ? bytes : 0;
        tensors->kv_cache_bytes += row->kind == TENSOR_KV_CACHE ? bytes : 0;
    }
    for (size_t i = 0; i < mapped->list.count; i++) {
        const struct mapped_share *share = &mapped->list.items[i];

        ARRAY_PUSH(tensors->modules,
                   (struct module_row){.module = module_id_of(sources, share->module),
                                       .mapped_bytes = share->bytes});
    }
    tensors->mapped_parameter_bytes = mapped->bytes;
    merge_modules(tensors);
    limit_tensors(tensors);
}
