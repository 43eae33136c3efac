/* Words for the model's parts that several views share. Users' text in them is escaped. */
#pragma once

#include "base/units.h"
#include "query/focus.h"
#include "text/text.h"

#define NAME_COLUMNS 20 /* the most for a space's or a program's name */

/* Without its domain; if that is still too wide, its end, where nodes differ. */
struct phrase host_phrase(const char *host, int columns);

/* "100 marked steps", "30 optimizer steps and 3 evaluations", or "no steps". */
struct phrase steps_phrase(const struct process_model *process);

/* " in step 3", or " after 2.50 s". */
struct phrase when(const struct process_model *process, int64_t step, uint64_t time_us);

/* " in step 3", or nothing for NO_STEP. */
struct phrase in_step(int64_t step);

/* "exit", "killed" and so on. */
const char *end_name(const struct process_status *status);

/* "SIGTERM", or "signal 40". */
struct phrase signal_phrase(uint32_t signal);

static inline bool has_estimates(const struct space_model *space)
{
    return space->traits & BLOCK_ESTIMATED;
}

static inline struct phrase space_phrase(const struct space_model *space)
{
    return phrase_of(space->name, NAME_COLUMNS);
}

static inline struct phrase program_phrase(const struct process_model *process)
{
    return phrase_of(*program_of(process) ? program_of(process) : "(unnamed)", NAME_COLUMNS);
}
