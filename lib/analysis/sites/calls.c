/* Builds the tree of calls that the flame graph and the pprof and folded exports show. */
#include <stdlib.h>

#include "analysis/sites/site_table.h"
#include "analysis/sites/tables.h"

struct call_edge {
    uint64_t key; /* the parent's index and the site's */
    uint32_t child;
};

struct call_tree_builder {
    struct sites *sites;
    const struct process_context *context;
    struct site_table table;
    struct map edges;
    uint32_t *call_of_frame; /* by frame id: its call's index plus 1, or 0 if not yet added */
    ARRAY(uint32_t) path;
    bool has_python;
};

static uint32_t child_of(struct call_tree_builder *tree, struct call call)
{
    uint64_t key = (uint64_t)call.parent << 32 | (site_index(&tree->table, &call.site) + 1);
    struct call_edge *edge = MAP_INSERT(struct call_edge, &tree->edges, key);

    if (!edge->child) {
        edge->child = (uint32_t)tree->sites->calls.count;
        ARRAY_PUSH(tree->sites->calls, call);
    }
    return edge->child;
}

static bool has_python_frames(const struct stack_table *stacks)
{
    for (size_t i = 0; i < stacks->nodes.count; i++) {
        if (stacks->nodes.items[i].frame.kind == FRAME_PYTHON)
            return true;
    }
    return false;
}

/* The interpreter's native frames, and those that started it, are left out where Python frames say
 * the same more usefully. */
static bool only_runs_python(const struct call_tree_builder *tree, uint32_t parent,
                             const struct module *module)
{
    return module && tree->has_python &&
           (module->is_interpreter || (module->is_allocator && !parent));
}

/* Consecutive calls without a name inside one installed library are shown as one. */
static bool adds_nothing(const struct call_tree_builder *tree, uint32_t parent,
                         const struct module *module, const struct site *call)
{
    return module && module->is_installed && !call->function && !call->file &&
           tree->sites->calls.items[parent].site.library == call->library;
}

/* Adds the calls of one frame, which are several if functions were inlined. Returns the innermost,
 * or `parent` if the frame is left out. */
static uint32_t add_frame(struct call_tree_builder *tree, uint32_t parent, uint32_t id)
{
    const struct process_context *context = tree->context;
    const struct stack_table *stacks = &context->process->stacks;
    const struct frame *frame = &stack_node(stacks, id)->frame;
    const char *name = frame->kind == FRAME_CUT ? "..." : stack_text(stacks, frame->name);
    const struct module *module = locate_module(context->locator, context->process, id);
    struct site sites[MAX_CALLS_IN_FRAME];

    if (only_runs_python(tree, parent, module))
        return parent;
    if (name && (frame->kind == FRAME_CUT || frame->kind == FRAME_OPERATOR)) {
        return child_of(tree, (struct call){
                                  .site.function = names_copy(&context->model->names, name),
                                  .kind = frame->kind == FRAME_CUT ? CALL_CUT : CALL_OPERATOR,
                                  .parent = parent,
                              });
    }
    for (size_t i = locate_frame(context->locator, context->process, id, sites, COUNT_OF(sites));
         i--;) {
        struct call call = {
            .site = sites[i],
            .kind = frame->kind == FRAME_PYTHON ? CALL_PYTHON : CALL_NATIVE,
            .is_users = is_users_call(context->locator, context->process, id, &sites[i]),
            .parent = parent,
        };
        if (!adds_nothing(tree, parent, module, &call.site))
            parent = child_of(tree, call);
    }
    return parent;
}

static uint32_t add_stack(struct call_tree_builder *tree, uint32_t id)
{
    const struct stack_table *stacks = &tree->context->process->stacks;

    for (; !tree->call_of_frame[id]; id = stack_node(stacks, id)->parent)
        ARRAY_PUSH(tree->path, id);

    uint32_t call = tree->call_of_frame[id] - 1;
    while (tree->path.count) {
        id = tree->path.items[--tree->path.count];
        call = add_frame(tree, call, id);
        tree->call_of_frame[id] = call + 1;
    }
    return call;
}

/* The root stands for blocks without a stack. So if every frame of a stack was left out, its site
 * is added as a call instead. */
static uint32_t add_origin(struct call_tree_builder *tree, uint32_t stack)
{
    const struct process_context *context = tree->context;
    uint32_t call = stack_node(&context->process->stacks, stack) ? add_stack(tree, stack) : 0;
    struct site site =
        call ? (struct site){0} : locate_site(context->locator, context->process, stack);

    site.source = NULL;
    return site_is_known(&site) ? child_of(tree, (struct call){.site = site, .kind = CALL_NATIVE})
                                : call;
}

static int call_order(const void *left, const void *right)
{
    const struct call *a = *(const struct call *const *)left,
                      *b = *(const struct call *const *)right;
    int order = share_compare(&a->total, &b->total);

    return order ? order : site_compare(&a->site, &b->site);
}

static void link_calls(struct call *calls, size_t count)
{
    struct call **sorted = must_calloc(count, sizeof(struct call *));

    for (size_t i = count; i--;) {
        share_add(&calls[i].total, &calls[i].own);
        if (i)
            share_add(&calls[calls[i].parent].total, &calls[i].total);
        sorted[i] = &calls[i];
    }
    qsort(sorted + 1, count - 1, sizeof(struct call *), call_order);
    for (size_t i = count; --i;) {
        struct call *parent = &calls[sorted[i]->parent];

        sorted[i]->next_sibling = parent->first_child;
        parent->first_child = (uint32_t)(sorted[i] - calls);
    }
    free(sorted);
}

void sites_make_calls(struct space_model *space, const struct process_context *context,
                      const struct origin_shares *origins)
{
    struct sites *sites = space->sites;
    size_t frames = context->process->stacks.nodes.count;
    struct call_tree_builder tree = {.sites = sites, .context = context};

    tree.call_of_frame = must_calloc(frames + 1, sizeof(uint32_t));
    tree.call_of_frame[0] = 1;
    tree.has_python = has_python_frames(&context->process->stacks);
    ARRAY_PUSH(sites->calls, (struct call){.kind = CALL_ROOT});
    for (size_t i = 0; i < origins->list.count; i++) {
        const struct origin_share *entry = &origins->list.items[i];
        uint32_t call = add_origin(&tree, entry->origin.stack);

        share_add(&sites->calls.items[call].own, &entry->estimated);
        if (space->kind == SPACE_FRAMEWORK_POOL && entry->counted.at_peak_bytes)
            MAP_INSERT(struct stack_call, &sites->call_of_stack, (uint64_t)entry->origin.stack + 1)
                ->call = call;
    }
    link_calls(sites->calls.items, sites->calls.count);
    site_table_clear(&tree.table);
    map_clear(&tree.edges);
    free(tree.call_of_frame);
    free(tree.path.items);
}
