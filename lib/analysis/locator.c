#include "analysis/locator.h"

#include <stdlib.h>

struct locator {
    struct model *model;
};

struct locator *locator_new(struct model *model)
{
    struct locator *locator = must_calloc(1, sizeof(*locator));

    locator->model = model;
    return locator;
}

void locator_free(struct locator *locator)
{
    free(locator);
}

size_t locate_frame(struct locator *locator, const struct replayed_process *process, uint32_t id,
                    struct site *calls, size_t room)
{
    const struct stack_node *node = stack_node(&process->stacks, id);
    const char *name = node ? stack_text(&process->stacks, node->frame.name) : NULL;
    const char *file = node ? stack_text(&process->stacks, node->frame.file) : NULL;

    if (!room || !name || !file || node->frame.kind != FRAME_PYTHON)
        return 0;
    calls[0] = (struct site){
        .function = names_copy(&locator->model->names, name),
        .file = names_copy(&locator->model->names, file),
        .line = (uint32_t)node->frame.number,
    };
    return 1;
}

struct site locate_site(struct locator *locator, const struct replayed_process *process,
                        uint32_t stack)
{
    struct site site = {0};

    while (stack && !locate_frame(locator, process, stack, &site, 1))
        stack = stack_node(&process->stacks, stack)->parent;
    return site;
}
