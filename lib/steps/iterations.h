/* Finds steps from an optimizer's updates. A step ends with the last update of its round, and the
 * next begins there, or after the evaluation that follows. */
#pragma once

#include "steps/plan.h"
#include "steps/purpose.h"

/* The events from the end of one round to the end of the next. Positions are 0 where there was no
 * such event. */
struct iteration_span {
    uint64_t iteration; /* the one that it leads up to, from 0 */
    uint64_t begin, end;
    bool is_cut; /* its begin is missing */
    /* The model ran with gradients off before the backward pass. */
    uint64_t inference_place; /* of the first such block */
    uint64_t inference_begin, inference_end;
};

/* For one process. All zeros is a new one. */
struct iteration_search {
    ARRAY(struct iteration_span) spans;
    struct iteration_span open;
    bool is_past_forward, has_failed; /* in the open stretch */
    bool is_inferring;                /* its latest tensor is part of the inference */
    bool is_training;                 /* the model has run with gradients, since any inference */
    uint64_t tensors;                 /* made since then */
    uint64_t sizes[2], positions[2];  /* of the latest two */
    struct map first_seen;            /* kinds of tensor, before the first update */
    uint64_t first_tensor, first_training, first_repeated;
    struct purposes purposes;
};

/* Takes updates, resumptions, and the allocations and failures of tensors. `position` counts the
 * process's events, this one included. */
void iteration_search_event(struct iteration_search *search, const struct event *event,
                            uint64_t position);

/* Frees the search. Without an update, the plan has no step. */
struct step_plan iteration_search_end(struct iteration_search *search,
                                      const struct process *ledger);
