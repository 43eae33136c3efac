/* Gives names to frames, and a site to each stack. */
#pragma once

#include "analysis/model.h"
#include "trace/reader.h"

struct locator;

/* Texts go into the model's names, and complaints about binaries into its warnings. */
struct locator *locator_new(struct model *model);
void locator_free(struct locator *locator);

/* The stack's site. All of it is unknown for a stack that has no calls. */
struct site locate_site(struct locator *locator, const struct replayed_process *process,
                        uint32_t stack);

/* The calls that one frame stands for, innermost first: several where some were inlined, and none
 * if it is no call. Returns how many there are, up to `room`. */
size_t locate_frame(struct locator *locator, const struct replayed_process *process, uint32_t id,
                    struct site *calls, size_t room);
