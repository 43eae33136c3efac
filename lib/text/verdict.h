/* The sentences that the summary and the page share: how the job ended, and what the trace lacks.
 *
 * Each text is one paragraph, escaped and without line breaks, which the caller frees. One that
 * begins with "! " reports trouble. */
#pragma once

#include "query/focus.h"

struct paragraphs {
    ARRAY(char *) list;
};

/* Everything below, in order, for a view that has room for it. */
struct paragraphs job_verdict(const struct model *model, const struct focus *focus);
void paragraphs_clear(struct paragraphs *paragraphs);

/* How the main process ended, and any others that ended badly or are still running. */
char *describe_ending(const struct model *model, const struct focus *focus);

/* NULL unless the kernel's out-of-memory killer ended a process, or probably did. */
char *describe_oom_kill(const struct model *model, const struct focus *focus);

/* Appends what limits the figures: filters, missing events, memory that the hooks could not see,
 * and the choice of clock. Notices beyond `most_notices` are only counted. */
void add_trace_notes(struct paragraphs *notes, const struct model *model, const struct focus *focus,
                     size_t most_notices);

/* The job's processes that were not traced. NULL if there are none, or if the model holds only a
 * selection of the job's processes. */
char *describe_untraced(const struct model *model);
