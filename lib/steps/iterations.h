/* Finds steps from an optimizer's updates. An update is one call of an optimizer's step(), and an
 * iteration is all the updates of one pass of the training loop. A step ends with the last update
 * of its iteration. The next step begins there, or after the evaluation that follows. */
#pragma once

#include "steps/plan.h"
#include "steps/purpose.h"

/* The events from the end of one iteration to the end of the next. A position is 0 if there was no
 * such event. */
struct iteration_span {
    uint64_t iteration; /* the one that it leads up to, from 0 */
    uint64_t begin, end;
    bool is_cut; /* its first events are not in the trace */
    /* These are set if the model ran with gradients off before the backward pass. */
    uint64_t inference_place; /* the place_in_script() of the first such block */
    uint64_t inference_begin, inference_end;
};

/* For one process. It starts as all zeros. */
struct iteration_search {
    ARRAY(struct iteration_span) spans;
    struct iteration_span open;
    bool is_past_forward, has_failed; /* within the open span */
    bool is_inferring;                /* its latest tensor is part of the inference */
    bool is_training;                 /* the model has run with gradients, since any inference */
    /* The inference has left its modules, but may still be gathering their outputs. */
    bool is_gathering;
    struct map step_places; /* where steps without an inference allocate, before their model runs */
    uint64_t tensors;       /* allocated in the open span, since any inference */
    uint64_t sizes[2], positions[2]; /* of the latest two tensors */
    struct map first_seen; /* where each kind of tensor first came, before the first update */
    uint64_t first_tensor, first_training, first_repeated;
    struct purposes purposes;
};

/* Takes EVENT_UPDATE, EVENT_RESUME, and the allocations and allocation failures of tensors.
 * `position` counts the process's events, this one included. */
void iteration_search_event(struct iteration_search *search, const struct event *event,
                            uint64_t position);

/* Frees the search. Without an update, the plan has no step. */
struct step_plan iteration_search_end(struct iteration_search *search,
                                      const struct process *ledger);
