/* One run's memory, as moments that can be found again in another run of the same program.
 *
 * A moment is an allocation or a free. It is identified by its stack and operators, its step, and
 * how often those have come before. Consecutive events with the same stack, such as a loop over the
 * samples, are one moment. */
#pragma once

#include "model/model.h"
#include "model/sweep.h"

/* The moments of one process that have the same stack and step, and that all allocate or all
 * free. */
struct moment_series {
    uint64_t key;
    uint64_t count;
    uint64_t highest;    /* the highest level at any of them */
    uint64_t made_bytes; /* by all its allocations */
    uint64_t made_count;
    /* The level at each moment; the later ones of a long run are left out. */
    ARRAY(uint64_t) levels;
    ARRAY(uint64_t) sizes; /* the size of each block, cut short in the same way */
    bool is_stackless;     /* it stands for all blocks of a step that have no stack */
    uint32_t phase;        /* an index into the profile's phases, or NO_PHASE */
};

#define NO_PHASE UINT32_MAX

struct process_profile {
    uint64_t identity; /* the same in another run */
    uint64_t place;    /* processes add up only within one machine or one GPU */
    uint64_t start_us, end_us;
    uint64_t peak_bytes;
    uint32_t peak_phase;
    bool has_stacks;
    bool has_found_steps; /* it has steps, but the program did not mark them */
    struct map series;
};

struct profile {
    ARRAY(struct process_profile) processes; /* the fullest processes */
    ARRAY(struct phase) phases;
    size_t level_count, size_count;
    struct model *texts; /* owns the texts of the phases and sources, and nothing else */
};

/* Sets the trial's profile and sources, by following `space` through each of the model's traces.
 * For RESIDENT_SPACE it follows the spaces whose blocks take RAM. */
void profile_read(struct trial *trial, const struct model *model, const char *space);

/* A copy that is as if the process had no steps. The caller clears it. */
struct process_profile process_profile_without_steps(const struct process_profile *process);
void process_profile_clear(struct process_profile *process);

/* Equal for the processes whose blocks of this space count against the same limit. */
uint64_t place_of(const struct process_model *process, const char *space);

void profile_free(struct profile *profile);
