/* A finder looks at one space of a process that has ended, or at the process as a whole, and adds
 * what it finds with finding_add(). A new one needs a line in the table below. */
#pragma once

#include "analysis/findings/stack_bytes.h"
#include "analysis/findings/training_steps.h"
#include "base/amounts.h"
#include "base/units.h"
#include "model/findings.h"
#include "text/phrases.h"

struct evidence {
    const struct process_context *context;
    struct process_model *process;

    /* The rest is for finders of one space. */
    const struct space_model *space;
    struct training_steps training;
    const struct stack_bytes *stack_bytes;
    const struct segment_holders *holders;
    uint64_t early_begin_bytes, latest_begin_bytes; /* the levels at those marks */
};

/* From the most urgent down. Pools come before the spaces that they lie in, and the job after its
 * last process. */
#define FINDERS(OF_SPACE, OF_PROCESS, OF_JOB)                                                      \
    OF_SPACE(find_growth)                                                                          \
    OF_SPACE(find_fragmentation)                                                                   \
    OF_SPACE(find_failed_allocation)                                                               \
    OF_SPACE(find_costly_evaluation)                                                               \
    OF_SPACE(find_outlier)                                                                         \
    OF_SPACE(find_first_step_spike)                                                                \
    OF_SPACE(find_sawtooth)                                                                        \
    OF_PROCESS(find_copied_pages)                                                                  \
    OF_PROCESS(find_heap_retention)                                                                \
    OF_JOB(find_full_shm)                                                                          \
    OF_JOB(count_steps_left)

#define DECLARE_FINDER(find) void find(const struct evidence *evidence);
#define DECLARE_JOB_FINDER(find) void find(struct model *model);
FINDERS(DECLARE_FINDER, DECLARE_FINDER, DECLARE_JOB_FINDER)

/* Runs every finder. There is one piece of evidence for each space, with the pools first. */
void run_finders(const struct evidence *evidence, size_t count);
void run_job_finders(struct model *model);

/* Whether this space's level speaks for itself. A pool on a device keeps what it frees, and the
 * level of mappings is only address space. */
bool shows_real_use(const struct evidence *evidence);

/* The sum of one figure over the findings of this kind in the pools that lie in this space. */
uint64_t found_in_pools(const struct evidence *evidence, const char *kind, const char *key);

/* The space's name, short enough for a sentence. */
struct phrase space_in_words(const struct evidence *evidence);
