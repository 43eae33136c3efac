/* Gives a tensor its role from its label, by the rules in docs/internals/tensors.md. The probe
 * labels parameters, gradients and optimizer state itself. The role of any other tensor follows
 * from its phase, its lifetime, and whether it is shaped like a parameter. */
#pragma once

#include "analysis/core/observer.h"
#include "model/tensors.h"
#include "steps/purpose.h"
#include "trace/labels.h"

/* Blocks that have the same origin and lifetime. Only a checkpoint gives more than one at a time.
 */
struct tensor_life {
    struct tally blocks;
    struct origin origin;
    /* The optimizer iterations and step beginnings that they lived through: 0, 1, or 2 for more. */
    uint8_t updates, begins;
    bool is_freed, in_step;
    bool is_from_setup;      /* allocated before any module ran */
    bool outlived_batch;     /* two later batches of an inference have begun during its life */
    bool is_from_evaluation; /* allocated in an evaluation that followed some training */
};

struct tensor_role {
    enum role role;
    enum tensor_kind kind;
};

/* What one process's labels have told so far. All zeros is a new one. */
struct tensor_facts {
    struct purposes purposes;
    size_t nodes_read; /* of the stack table */
    struct map parameters, forward_shapes;
    unsigned phases;     /* a bit for each enum phase_fact that any label has */
    bool has_parameters; /* the probe has found some */
    bool is_sharded;     /* FSDP is in use */

    uint64_t first_work_block; /* the id of the first tensor with a phase, or 0 */
    /* The first tensor of the inference in progress, and the ids of its latest two recurrences. */
    uint64_t batch_anchor, batch_begins[2];
    bool is_at_anchor; /* the latest tensor came from there too */

    bool has_trained;
    struct map training_lines; /* where training steps allocate outside the model, as for batches */
    ARRAY(uint64_t) evaluation_edges; /* block ids at which evaluations begin and end, in turn */
};

/* Call this for each event of the process, before asking about its blocks. */
void facts_follow(struct tensor_facts *facts, const struct process_context *context,
                  const struct event *event);

/* Brings `phases` and `has_parameters` up to date. */
void facts_read_labels(struct tensor_facts *facts, const struct replayed_process *process);

/* Call this when the block is freed, or when its process ends. It must have its step numbers. */
struct tensor_life life_of(const struct tensor_facts *facts, const struct process_context *context,
                           const struct block *block, bool is_freed);

struct tensor_role role_by_facts(struct tensor_facts *facts, const struct process_context *context,
                                 const struct tensor_life *life);

void facts_clear(struct tensor_facts *facts);
