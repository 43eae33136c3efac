/* Gives names to frames, and a site to each stack. Binaries and sources are read when they are
 * first needed, and once. */
#pragma once

#include "model/model.h"
#include "symbols/modules.h"
#include "symbols/source_file.h"
#include "trace/reader.h"

#define MAX_CALLS_IN_FRAME 64

struct locator;

/* Texts go into the model's names. */
struct locator *locator_new(struct model *model);

/* Adds its complaints about binaries to the model's warnings. */
void locator_free(struct locator *locator);

/* The stack's site. All of it is unknown for a stack that has no calls. */
struct site locate_site(struct locator *locator, const struct replayed_process *process,
                        uint32_t stack);

/* The user's lines that led to that site, innermost first. Returns how many, up to `room`. */
size_t locate_callers(struct locator *locator, const struct replayed_process *process,
                      uint32_t stack, struct site *callers, size_t room);

/* The calls that one frame stands for, innermost first: several where some were inlined, and none
 * if it is no call. Returns how many there are, up to `room`. They lack their source. */
size_t locate_frame(struct locator *locator, const struct replayed_process *process, uint32_t id,
                    struct site *calls, size_t room);

/* NULL unless the frame is a native one. It reads no binary. */
const struct module *locate_module(struct locator *locator, const struct replayed_process *process,
                                   uint32_t id);

struct library {
    const char *name;   /* NULL for a stack that has no calls */
    const char *module; /* its path; NULL if only Python frames tell */
};

/* The one that asked for the stack's block. It reads no binary. */
struct library locate_library(struct locator *locator, const struct replayed_process *process,
                              uint32_t stack);

/* Whether a call of this frame lies outside the system, installed packages and allocators. */
bool is_users_call(struct locator *locator, const struct replayed_process *process, uint32_t id,
                   const struct site *call);

/* What is known of the source files of a frame's calls. */
struct source_proof locate_proof(struct locator *locator, const struct replayed_process *process,
                                 uint32_t id);
