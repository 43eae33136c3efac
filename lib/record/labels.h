/* Records what a framework's tensors are: their phase, module, shape and role.
 *
 * The library keeps no table of labels. Each record spells its label out, and the collector interns
 * it, so there are no ids that a fork could spoil. A forked child's trace does start without its
 * parent's module names, so describe them again when stack_epoch() has changed.
 *
 * These are thread-safe, keep errno and call no malloc. They copy what they are given. */
#pragma once

#include <stddef.h>

#include "record/record.h"

/* A shape with more dimensions is left out of its label. */
#define MAX_DIMENSIONS 16

struct tensor_shape {
    const char *dtype; /* "float32"; NULL if the shape is unknown */
    const int64_t *sizes;
    size_t dimensions;
};

/* A part that is zero is not given. */
struct label_parts {
    enum phase_fact phase;
    uint32_t module; /* its serial, from 1 in the process */
    struct tensor_shape shape;
    enum role_fact role;
};

/* Like record_alloc() and record_failure(), for a framework's allocator. They do nothing while the
 * thread is muted. */
void record_tensor(struct space_id space, uint64_t address, uint64_t size,
                   struct label_parts parts);
void record_tensor_failure(struct space_id space, uint64_t size, struct label_parts parts);

/* From now on, the two functions above call `add_work` to fill in the phase and the module that the
 * thread is working on. It runs while the thread is muted, right after its stack was captured (also
 * with MEMTRACE_STACKS=none), and perhaps under the allocator's lock. It must keep errno. */
void record_ask_for_work(void (*add_work)(struct label_parts *parts));

/* For a tensor's storage that gets its shape only after it is allocated. */
struct late_shape {
    uint64_t address;     /* may be any number, since it is only compared */
    uint64_t least, most; /* the sizes of block that the shape accounts for */
    uint64_t storage;     /* identifies a storage that is being resized, or 0 */
    struct tensor_shape shape;
};

/* If a PyTorch tensor of such a size starts at the address, it gets this one. With
 * `storage`, it gets the one that this storage had before it was emptied. To note that one, call
 * this before emptying the storage, with a `most` of 0. It does nothing while the thread is muted.
 */
void record_late_shape(struct late_shape late);

/* ---- These record even while the thread is muted. Never call them from a signal handler. */

/* Changes the given parts of the label of the live block that starts at `address`. An address
 * inside a block, or in none, is ignored, and so is a block with ROLE_FACT_BUCKET. Repeating a
 * label adds nothing to the trace. */
void record_relabel(struct space_id space, uint64_t address, struct label_parts parts);

/* Like record_relabel(), for the storage of a parameter or buffer, which has `size` bytes. If it
 * lies in no live block of the space, it counts as mapped for `parts.module`, once for each
 * address, until that address is unmapped. */
void record_parameter(struct space_id space, uint64_t address, uint64_t size,
                      struct label_parts parts);

/* Names a module, before or after its serial is first used. An outermost module has the path "" and
 * is its own `outermost`. The latest description counts, and repeating it adds nothing to the
 * trace. The class is cut to 255 bytes, and the path to what is then left of SPOOL_MAX_TEXT. */
void record_module(uint32_t serial, uint32_t outermost, const char *path, const char *class_name);
