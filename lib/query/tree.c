#include "query/tree.h"

#include <stdlib.h>

#define NONE SIZE_MAX

struct process_index {
    uint64_t key;
    size_t index;
};

/* There is one entry for each process, followed by one for each trace. A trace's entry is the
 * parent of its processes that have no other. */
struct tree_links {
    size_t parent, first_child, next_sibling;
};

static uint64_t key_of(uint32_t trace, uint32_t number)
{
    return ((uint64_t)trace + 1) << 32 | number;
}

static struct tree_links *link_processes(const struct model *model)
{
    const struct process_model *processes = model->processes.items;
    size_t count = model->processes.count, entries = count + model->run.traces.count;
    struct tree_links *links = must_calloc(entries, sizeof(*links));
    struct map indices = {0};

    for (size_t i = 0; i < entries; i++)
        links[i] = (struct tree_links){NONE, NONE, NONE};
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_of(processes[i].member.trace, processes[i].number);
        MAP_INSERT(struct process_index, &indices, key)->index = i;
    }
    for (size_t i = count; i--;) {
        const struct membership *member = &processes[i].member;
        const struct process_index *found =
            MAP_FIND(struct process_index, &indices, key_of(member->trace, member->parent));
        size_t parent = member->parent && found ? found->index : count + member->trace;

        links[i].parent = parent;
        links[i].next_sibling = links[parent].first_child;
        links[parent].first_child = i;
    }
    map_clear(&indices);
    return links;
}

static size_t next_in_order(const struct tree_links *links, size_t at)
{
    if (links[at].first_child != NONE)
        return links[at].first_child;
    while (at != NONE && links[at].next_sibling == NONE)
        at = links[at].parent;
    return at == NONE ? NONE : links[at].next_sibling;
}

size_t *tree_order(const struct model *model)
{
    size_t count = model->processes.count, listed = 0;
    size_t *order = must_calloc(count, sizeof(*order));
    struct tree_links *links = link_processes(model);

    for (size_t trace = 0; trace < model->run.traces.count; trace++) {
        for (size_t at = count + trace; (at = next_in_order(links, at)) != NONE;)
            order[listed++] = at;
    }
    free(links);
    return order;
}
