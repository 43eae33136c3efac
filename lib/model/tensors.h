/* What the tensors at the peak of a framework's pool are: their modules, shapes and roles. Each
 * block of the peak counts once in each of the two tables, so each adds up to the peak. */
#pragma once

#include "model/model.h"

/* Beyond this many rows, the smallest tensors are merged into one row for each role. */
#define MAX_TENSOR_ROWS 20000

/* What belongs to one module itself, without its submodules. */
struct module_row {
    struct module_id module;
    uint64_t at_peak_bytes;
    uint64_t role_bytes[ROLE_COUNT];
    uint64_t mapped_bytes; /* its parameters in a mapped file, which are not part of the peak */
};

/* What a tensor is known to be within its role. */
enum tensor_kind {
    TENSOR_PLAIN,
    TENSOR_BUFFER,             /* of ROLE_PARAMETERS */
    TENSOR_GRADIENT_TEMPORARY, /* of ROLE_GRADIENTS: shaped like a parameter, but no .grad yet */
    TENSOR_BUCKET,             /* of ROLE_GRADIENTS: DistributedDataParallel's */
    TENSOR_KV_CACHE,           /* of ROLE_ACTIVATIONS */
    TENSOR_PARAMETER_COPY,     /* of ROLE_OTHER: cast by autocast, or gathered by FSDP */
    TENSOR_EVALUATION_OUTPUT,  /* of ROLE_OTHER: what an evaluation gathers from its batches */
    TENSOR_KINDS,
};

/* The blocks of the peak that agree in everything but `blocks`. */
struct tensor_row {
    const char *shape; /* "8,1024,50257", "" for a scalar, or NULL if unknown */
    const char *dtype; /* known exactly if the shape is */
    struct tally blocks;
    enum role role;
    enum tensor_kind kind;
    enum run_phase phase; /* in which they were allocated */
    struct module_id module;
    const char *op; /* as in --by op, or NULL */
    struct site site;
    struct site inner; /* the innermost line of a library or of the user's, with its source */
};

/* Tensors of the peak that are alike, and that one node of the call tree allocated. */
struct call_tensors {
    uint32_t call; /* an index into the space's sites->calls */
    const char *shape, *dtype;
    struct module_id module;
    enum role role;
    enum run_phase phase;
    uint64_t bytes;
};

/* Both tables are sorted largest first. */
struct tensors {
    ARRAY(struct module_row) modules;
    ARRAY(struct tensor_row) rows;
    /* With request.wants_calls: those that have a shape or a module, in order of their call. */
    ARRAY(struct call_tensors) by_call;
    uint32_t model_count;            /* how many models have a row in `modules` */
    uint64_t mapped_parameter_bytes; /* the sum of the modules' `mapped_bytes` */
    /* These are parts of the peak. */
    uint64_t shaped_bytes, named_bytes; /* with a shape; with a module's path */
    uint64_t kv_cache_bytes;
};

/* Returns NULL for TENSOR_PLAIN. */
const char *tensor_kind_name(enum tensor_kind kind);

/* How much of the peak is of this kind. Accepts NULL. */
uint64_t bytes_of_kind(const struct tensors *tensors, enum tensor_kind kind);

/* Accepts NULL. */
void tensors_free(struct tensors *tensors);
