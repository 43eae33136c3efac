/* Adds up the nodes of a run. Their clocks differ, so their peaks are added step by step. */
#pragma once

#include "run/node_sums.h"

struct space_total {
    uint64_t fullest_node_bytes;
    uint64_t sum_of_peaks;
    uint64_t stepless_bytes; /* the part of that sum from nodes without steps */
};

/* It starts as all zeros. */
struct totals {
    struct names spaces;
    ARRAY(struct space_total) of; /* by `spaces` */
    struct map by_step;
    size_t nodes, nodes_with_steps;
    bool is_partial;
};

/* Nodes may come in any order. */
void totals_add_node(struct totals *totals, const struct run_node *node,
                     const struct node_sums *sums);

enum peak_basis totals_basis(const struct totals *totals);

/* The run's peak of each of `spaces`. The caller frees the array. */
uint64_t *totals_peaks(const struct totals *totals);

void totals_clear(struct totals *totals);
