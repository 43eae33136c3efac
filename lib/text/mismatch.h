/* Explains an option that matches nothing in a run. */
#pragma once

#include "query/selection.h"

struct offered_numbers {
    struct numbers present;
    bool matched;
};

/* What there was to select from. All zeros is an empty one. */
struct offer {
    struct offered_numbers pids, ranks;
    struct names spaces;
    bool space_matched;
};

/* For the model of each trace, before it is narrowed. */
void offer_add(struct offer *offer, const struct model *model, const struct selection *selection);
void offer_clear(struct offer *offer);

/* For the merged model. Returns NULL, or else a message that names the option that matches nothing
 * (the scope's steps and the clock too) and what there is instead. The caller frees it. */
char *mismatch_of(const struct model *model, const struct selection *selection,
                  struct offer *offer);
