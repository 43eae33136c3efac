#include "trace/labels.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "base/sorting.h"

#define MAX_DIGITS 19

bool is_shape_text(const char *text)
{
    if (!*text)
        return true;
    for (const char *start = text;; text++) {
        if (*text >= '0' && *text <= '9')
            continue;
        if (text == start || text - start > MAX_DIGITS || (*start == '0' && text > start + 1))
            return false;
        if (*text != ',')
            return !*text;
        start = text + 1;
    }
}

static void take_part(const struct stack_table *table, const struct frame *frame,
                      struct block_label *label)
{
    if (frame->kind == FRAME_PHASE && frame->number < PHASE_FACTS) {
        label->phase = (enum phase_fact)frame->number;
    } else if (frame->kind == FRAME_MODULE && frame->number <= UINT32_MAX) {
        label->module = (uint32_t)frame->number;
    } else if (frame->kind == FRAME_ROLE && frame->number < ROLE_FACTS) {
        label->role = (enum role_fact)frame->number;
    } else if (frame->kind == FRAME_SHAPE) {
        const char *shape = stack_text(table, frame->name), *dtype = stack_text(table, frame->file);

        if (shape && dtype && is_shape_text(shape)) {
            label->shape = shape;
            label->dtype = dtype;
        }
    }
}

struct block_label label_of(const struct stack_table *table, uint32_t id)
{
    struct block_label label = {0};
    const struct stack_node *node = stack_node(table, id);

    /* A damaged trace may give a whole stack as a label, so the walk is bounded. */
    for (int left = LABEL_FRAMES; node && left; left--, node = stack_node(table, node->parent))
        take_part(table, &node->frame, &label);
    return label;
}

static uint32_t text_id(struct stack_table *table, const char *text, bool may_add)
{
    return may_add ? stacks_intern_text(table, text) : names_find(&table->texts, text) + 1;
}

static uint32_t follow_label(struct stack_table *table, struct block_label label, bool may_add)
{
    struct frame frames[LABEL_FRAMES], *end = frames;
    uint32_t id = 0;

    if (label.phase)
        *end++ = (struct frame){.kind = FRAME_PHASE, .number = label.phase};
    if (label.module)
        *end++ = (struct frame){.kind = FRAME_MODULE, .number = label.module};
    if (label.shape)
        *end++ = (struct frame){.kind = FRAME_SHAPE,
                                .name = text_id(table, label.shape, may_add),
                                .file = text_id(table, label.dtype, may_add)};
    if (label.role)
        *end++ = (struct frame){.kind = FRAME_ROLE, .number = label.role};
    for (const struct frame *frame = frames; frame < end && (id || frame == frames); frame++)
        id = may_add ? stacks_intern(table, id, *frame) : stacks_find(table, id, *frame);
    return id;
}

uint32_t label_intern(struct stack_table *table, struct block_label label)
{
    return follow_label(table, label, true);
}

uint32_t label_find(struct stack_table *table, struct block_label label)
{
    return follow_label(table, label, false);
}

struct module_name module_name_of(const struct stack_table *table, uint32_t serial)
{
    const struct stack_node *node = stack_node(table, stacks_module_name(table, serial));

    if (!node || !stack_text(table, node->frame.name) || !stack_text(table, node->frame.file))
        return (struct module_name){0};
    return (struct module_name){stack_text(table, node->frame.name),
                                stack_text(table, node->frame.file), (uint32_t)node->frame.number};
}

/* An earlier description that is given again gets a new node, since the latest is known by its id.
 */
void module_set_name(struct stack_table *table, uint32_t serial, struct module_name name)
{
    struct module_name known = module_name_of(table, serial);

    if (known.path && known.outermost == name.outermost && strcmp(known.path, name.path) == 0 &&
        strcmp(known.class_name, name.class_name) == 0)
        return;

    uint32_t module = label_intern(table, (struct block_label){.module = serial});
    struct frame frame = {.kind = FRAME_MODULE_NAME, .number = name.outermost};
    frame.name = stacks_intern_text(table, name.path);
    frame.file = stacks_intern_text(table, name.class_name);
    if (module)
        stacks_append(table, module, frame);
}

void module_copy_name(struct stack_table *to, const struct stack_table *from, uint32_t serial)
{
    struct module_name name = module_name_of(from, serial);
    struct module_name outermost = module_name_of(from, name.outermost);

    if (name.path)
        module_set_name(to, serial, name);
    if (outermost.path)
        module_set_name(to, name.outermost, outermost);
}

/* ---- Mapped parameters */

uint64_t first_unmap_since_peak(const struct process *process, uint16_t space)
{
    uint64_t peak = process->spaces.items[space].peak.last_block, first = STILL_MAPPED;

    for (size_t i = 0; i < process->mapped.count; i++) {
        const struct mapped_parameter *mapped = &process->mapped.items[i];

        if (mapped->space == space && mapped->gone_after >= peak)
            first = least_of(first, mapped->gone_after);
    }
    return first;
}

bool was_mapped_at_peak(const struct process *process, const struct mapped_parameter *mapped,
                        uint64_t first_unmap)
{
    return mapped->gone_after >= process->spaces.items[mapped->space].peak.last_block &&
           mapped->found_after <= first_unmap;
}

static int by_module(const void *left, const void *right)
{
    const struct mapped_share *a = left, *b = right;
    return compare_numbers(a->module, b->module);
}

struct mapped_shares mapped_parameters_of(const struct process *process, uint16_t space)
{
    struct mapped_shares shares = {0};
    uint64_t first_unmap = first_unmap_since_peak(process, space);

    for (size_t i = 0; i < process->mapped.count; i++) {
        const struct mapped_parameter *mapped = &process->mapped.items[i];

        if (mapped->space == space && was_mapped_at_peak(process, mapped, first_unmap)) {
            ARRAY_PUSH(shares.list, (struct mapped_share){mapped->module, mapped->size});
            shares.bytes += mapped->size;
        }
    }
    if (!shares.list.count)
        return shares;

    struct mapped_share *items = shares.list.items, *last = items;
    qsort(items, shares.list.count, sizeof(*items), by_module);
    for (size_t i = 1; i < shares.list.count; i++) {
        if (items[i].module == last->module)
            last->bytes += items[i].bytes;
        else
            *++last = items[i];
    }
    shares.list.count = (size_t)(last - items) + 1;
    return shares;
}
