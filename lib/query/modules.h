/* A peak's modules as a tree, and the few rows that best explain the peak. In both, repeated blocks
 * are folded: siblings that are named by numbers become one, named "*", as in
 * `transformer.h.*.mlp`. Layers without submodules, as in a Sequential, are folded by class, so
 * several siblings may be named "*". */
#pragma once

#include "model/tensors.h"

struct module_node {
    /* The folded path. It is "" for a model, and NULL in the node for tensors of no module. */
    char *path;
    const char *name;       /* the last part of `path`, within it */
    const char *class_name; /* NULL if it is unknown, or differs among the repeats */
    uint32_t model;         /* as in struct module_id */
    uint32_t depth;         /* 0 for a model, and for the node of no module */
    uint32_t repeats;       /* how many modules with tensors at the peak it stands for */
    size_t descendants;     /* how many of the following nodes lie beneath it */
    uint64_t own_bytes;     /* without its submodules */
    /* These include its submodules. */
    uint64_t at_peak_bytes, role_bytes[ROLE_COUNT], mapped_bytes;
};

/* Each node is followed by its descendants, and siblings come largest first. The nodes of depth 0
 * add up to the peak. */
struct module_tree {
    ARRAY(struct module_node) nodes;
};

struct module_tree module_tree_of(const struct tensors *tensors);
void module_tree_clear(struct module_tree *tree);

/* Tensors of one role in one folded module. */
struct tensor_group {
    char *path;                    /* folded, or NULL for tensors of no module */
    struct tally blocks;           /* all of the group */
    const struct tensor_row *main; /* its largest row among those of its main shape */
    struct tally main_blocks;      /* those with the shape and dtype that hold the most bytes */
};

/* Largest first. The groups point into the tensors that they were made from. */
struct tensor_groups {
    ARRAY(struct tensor_group) list;
};

/* The table of tensors with repeated blocks folded. Rows are merged if they agree in folded module,
 * role, kind, shape, dtype, operator and site. The groups add up to the peak. */
struct tensor_groups tensors_folded(const struct tensors *tensors);

/* At most `limit` groups that share no block and explain as much of the peak as they can. Each is
 * one role and kind (`main` tells which) in a module, with or without its submodules, or from
 * one line outside any module. Small ones are left out. */
struct tensor_groups peak_explained(const struct tensors *tensors, size_t limit);

void tensor_groups_clear(struct tensor_groups *groups);
