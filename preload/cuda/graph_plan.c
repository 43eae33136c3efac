#include "graph_plan.h"

#include <string.h>

#include "account.h"
#include "query.h"
#include "shared_state.h"
#include "spool/system.h"
#include "table.h"

struct graph_node {
    CUgraphNodeType type;
    size_t index;
    size_t waits_for;  /* its predecessors that are not yet in the plan */
    size_t first_edge; /* its first outgoing edge, counted from 1 */
};

/* The state of reading one graph, without its child graphs. */
struct graph_reading {
    const struct cuda_call *call;
    CUgraph graph;
    size_t node_count, edge_count;
    CUgraphNode *handles, *from, *to;
    size_t *next_edge;
    struct table nodes; /* handle: struct node */
    struct table ready; /* a set of indexes */
};

static bool read_graph(const struct cuda_call *call, CUgraph graph, struct plan *plan);

void plan_discard(struct plan *plan)
{
    if (plan->steps)
        sys_unmap(plan->steps, plan->capacity * sizeof(*plan->steps));
    *plan = (struct plan){0};
}

static bool append(struct plan *plan, struct plan_step step)
{
    if (plan->count == plan->capacity) {
        struct plan larger = {.count = plan->count, .capacity = 2 * plan->capacity + 128};
        if (!(larger.steps = memory_for_tables(larger.capacity * sizeof(step))))
            return false;
        if (plan->count)
            memcpy(larger.steps, plan->steps, plan->count * sizeof(step));
        plan_discard(plan);
        *plan = larger;
    }
    plan->steps[plan->count++] = step;
    return true;
}

static bool may_touch_memory(CUgraphNodeType type)
{
    return type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
           type == CU_GRAPH_NODE_TYPE_GRAPH;
}

static bool append_allocation(const struct cuda_call *call, const CUDA_MEM_ALLOC_NODE_PARAMS *made,
                              struct plan *plan)
{
    struct space_id space;

    if (!made->bytesize)
        return true;
    if (find_space_at(call, made->poolProps.allocType, made->poolProps.location, &space))
        return append(plan, (struct plan_step){space, made->dptr, made->bytesize});
    account_unknown_location();
    return true;
}

static bool append_node(const struct cuda_call *call, CUgraphNode node, CUgraphNodeType type,
                        struct plan *plan)
{
    CUDA_MEM_ALLOC_NODE_PARAMS made;
    CUdeviceptr freed;
    CUgraph child;

    switch (type) {
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        return QUERY(call->real, cuGraphMemAllocNodeGetParams, node, &made) &&
               append_allocation(call, &made, plan);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        return QUERY(call->real, cuGraphMemFreeNodeGetParams, node, &freed) &&
               append(plan, (struct plan_step){{.kind = SPOOL_CUDA}, freed, 0});
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return QUERY(call->real, cuGraphChildGraphNodeGetGraph, node, &child) &&
               read_graph(call, child, plan);
    default:
        return true;
    }
}

static bool read_nodes(struct graph_reading *reading, bool *touches_memory)
{
    const void *sibling = reading->call->real;

    if (!QUERY(sibling, cuGraphGetNodes, reading->graph, reading->handles, &reading->node_count))
        return false;
    for (size_t i = 0; i < reading->node_count; i++) {
        struct graph_node *node =
            TABLE_PUT(&reading->nodes, (uintptr_t)reading->handles[i], struct graph_node);
        if (!node || !QUERY(sibling, cuGraphNodeGetType, reading->handles[i], &node->type))
            return false;
        node->index = i;
        *touches_memory = *touches_memory || may_touch_memory(node->type);
    }
    return true;
}

/* The first ABI fails for a graph whose edges carry data, and so does the second if `data` is
 * NULL. */
static bool ask_edges(struct graph_reading *reading, CUgraphEdgeData *data)
{
    const void *sibling = reading->call->real;
    size_t *count = &reading->edge_count;

    return QUERY(sibling, cuGraphGetEdges_v2, reading->graph, reading->from, reading->to, data,
                 count) ||
           QUERY(sibling, cuGraphGetEdges, reading->graph, reading->from, reading->to, count);
}

static bool link_edges(struct graph_reading *reading)
{
    for (size_t edge = 0; edge < reading->edge_count; edge++) {
        struct graph_node *from = table_get(&reading->nodes, (uintptr_t)reading->from[edge]);
        struct graph_node *to = table_get(&reading->nodes, (uintptr_t)reading->to[edge]);
        if (!from || !to)
            return false;
        to->waits_for++;
        reading->next_edge[edge] = from->first_edge;
        from->first_edge = edge + 1;
    }
    return true;
}

static bool append_in_order(struct graph_reading *reading, struct plan *plan)
{
    size_t done = 0;

    TABLE_FOR_EACH(const struct graph_node, node, &reading->nodes) {
        if (!node->waits_for)
            table_put(&reading->ready, node->index, 0);
    }
    for (const void *first; (first = table_at_least(&reading->ready, 0)); done++) {
        CUgraphNode handle = reading->handles[table_key(first)];
        const struct graph_node *node = table_get(&reading->nodes, (uintptr_t)handle);

        table_remove(&reading->ready, node->index);
        if (!append_node(reading->call, handle, node->type, plan))
            return false;
        for (size_t edge = node->first_edge; edge; edge = reading->next_edge[edge - 1]) {
            struct graph_node *next = table_get(&reading->nodes, (uintptr_t)reading->to[edge - 1]);
            if (--next->waits_for == 0)
                table_put(&reading->ready, next->index, 0);
        }
    }
    return done == reading->node_count;
}

static bool read_edges_and_append(struct graph_reading *reading, struct plan *plan)
{
    if (!ask_edges(reading, NULL))
        return false;

    size_t count = reading->edge_count;
    if (!count)
        return append_in_order(reading, plan);

    size_t size = count * (2 * sizeof(void *) + sizeof(size_t) + sizeof(CUgraphEdgeData));
    if (!(reading->from = memory_for_tables(size)))
        return false;
    reading->to = reading->from + count;
    reading->next_edge = (size_t *)(reading->to + count);

    bool is_read = ask_edges(reading, (CUgraphEdgeData *)(reading->next_edge + count)) &&
                   link_edges(reading) && append_in_order(reading, plan);
    sys_unmap(reading->from, size);
    return is_read;
}

static bool read_graph(const struct cuda_call *call, CUgraph graph, struct plan *plan)
{
    struct graph_reading reading = {.call = call, .graph = graph};

    if (!QUERY(call->real, cuGraphGetNodes, graph, NULL, &reading.node_count))
        return false;
    if (!reading.node_count)
        return true;

    size_t size = reading.node_count * sizeof(void *);
    if (!(reading.handles = memory_for_tables(size)))
        return false;

    /* Most graphs hold only kernels, and their edges are never read. */
    bool touches_memory = false;
    bool is_read = read_nodes(&reading, &touches_memory) &&
                   (!touches_memory || read_edges_and_append(&reading, plan));
    table_clear(&reading.nodes);
    table_clear(&reading.ready);
    sys_unmap(reading.handles, size);
    return is_read;
}

struct plan plan_read(const struct cuda_call *call, CUgraph graph)
{
    struct plan plan = {0};

    if (!read_graph(call, graph, &plan)) {
        plan_discard(&plan);
        record_loss("A CUDA graph could not be read, so any memory that its launches allocate is "
                    "missing. Run without CUDA graphs to see it.");
    }
    return plan;
}
