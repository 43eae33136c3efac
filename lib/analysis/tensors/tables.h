/* Makes a pool's tables of modules and tensors from the blocks of its peak. */
#pragma once

#include "analysis/tensors/facts.h"

struct peak_tensor {
    struct tensor_life life;
    struct tensor_role judged;
    uint16_t purpose;
    bool is_inferred; /* a rule of inferred.c has given it its role */
};

struct peak_tensors {
    ARRAY(struct peak_tensor) list;
};

/* Numbers the models of one process. Call models_add() for the module of every tensor and failure,
 * and then models_sort(). The caller frees the list and the map. */
struct model_numbers {
    ARRAY(uint64_t) outermost; /* their serials */
    struct map callers;        /* see models_find_callers() */
};

/* A loss that a model's forward() makes and calls is in no model's tree of modules, but is no model
 * either. This finds such modules in a peak, so that they count as the model that called them. Call
 * it for every peak before models_add(). */
void models_find_callers(struct model_numbers *models, const struct stack_table *stacks,
                         const struct peak_tensors *peak);

void models_add(struct model_numbers *models, const struct stack_table *stacks, uint32_t module);
void models_sort(struct model_numbers *models);

struct table_sources {
    const struct process_context *context;
    const struct process_model *process; /* with its activity */
    struct model_numbers models;
};

struct module_id module_id_of(const struct table_sources *sources, uint32_t serial);

/* Returns the model's copy of a text, which may be NULL. */
const char *text_in_model(const struct table_sources *sources, const char *text);

/* A forward pass without gradients is an evaluation if the process trains, and it is no part of a
 * training step. */
enum run_phase run_phase_of(enum phase_fact fact, bool is_evaluation);

/* Sets the space's `tensors` and the bytes of its `roles`. Whatever part of the peak `peak` lacks,
 * because events are missing, gets a row of unknown tensors. */
void tables_make(struct space_model *space, const struct table_sources *sources,
                 const struct peak_tensors *peak, const struct mapped_shares *mapped);
