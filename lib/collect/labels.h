/* Interns the labels that records spell out, within a budget, and follows the names of modules and
 * the parameters that lie in mapped files. */
#pragma once

#include "collect/collector.h"
#include "trace/labels.h"

/* Reads a record's label from its word and from the start of its text, which is changed and must
 * outlive `label`. Returns the rest of the text, or NULL if the label is invalid. */
const char *read_label(uint64_t word, char *text, struct block_label *label);

/* In place of a size, for a failed request or a relabelled tensor, whose shape always matters. */
#define ALWAYS_LARGEST UINT64_MAX

/* Returns the origin with this label, or with as much of it as the budget allows. `size` is that of
 * the tensor. Call it before beginning a note. */
struct origin origin_with_label(struct collector *collector, struct tracked *process,
                                struct origin origin, struct block_label label, uint64_t size);

/* Translate SPOOL_RELABEL, SPOOL_MODULE and SPOOL_LATE_SHAPE. The last two return false if the
 * record is invalid. */
void translate_relabel(struct collector *collector, struct tracked *process, uint16_t space,
                       const uint64_t *record, struct block_label parts);
bool translate_module(struct collector *collector, struct tracked *process, const uint64_t *record,
                      const char *text);
bool translate_late_shape(struct collector *collector, struct tracked *process,
                          const uint64_t *record, char *text);

/* Ends the mapped parameters that start in this range. */
void unmap_parameters(struct process *ledger, struct address_interval gone);
