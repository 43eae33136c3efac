/* What a tensor is: the label in a block's origin, and the names of modules. Both lie in the
 * process's stack table (base/frames.h). The texts here live as long as that table. */
#pragma once

#include "trace/ledger.h"
#include "trace/stacks.h"

#define LABEL_FRAMES 4

/* A part that is 0 or NULL is unknown. */
struct block_label {
    enum phase_fact phase;
    uint32_t module;   /* its serial */
    const char *shape; /* "8,1024,50257", or "" for a scalar */
    const char *dtype; /* "float32"; known exactly if the shape is */
    enum role_fact role;
};

struct module_name {
    const char *path; /* "" for an outermost module; NULL if the module has not been named */
    const char *class_name;
    uint32_t outermost; /* the serial of the module in which the path starts */
};

/* Takes `origin.label`, which may be 0. Within one table, equal texts have equal pointers. The
 * shape passes is_shape_text(), but the dtype and a module's texts can hold any bytes. */
struct block_label label_of(const struct stack_table *table, uint32_t id);

/* A name may come long after the module's first tensor, so ask when the process has ended. */
struct module_name module_name_of(const struct stack_table *table, uint32_t serial);

/* Returns the label's id, which is 0 if it has no part or the table is full. */
uint32_t label_intern(struct stack_table *table, struct block_label label);

/* Returns the label's id if the table has it, or else 0. It changes nothing. */
uint32_t label_find(struct stack_table *table, struct block_label label);

/* Whether it is empty, or plain decimal numbers of up to 19 digits with commas between them. */
bool is_shape_text(const char *text);

/* Makes this the module's latest description. It adds nothing if it is that already. */
void module_set_name(struct stack_table *table, uint32_t serial, struct module_name name);

/* Copies the description of a module and that of its outermost module, where there are any. */
void module_copy_name(struct stack_table *to, const struct stack_table *from, uint32_t serial);

/* Storage of parameters that lay in no block when a space peaked. */
struct mapped_share {
    uint32_t module; /* its serial, or 0 */
    uint64_t bytes;
};

struct mapped_shares {
    ARRAY(struct mapped_share) list; /* one for each module, by rising serial */
    uint64_t bytes;                  /* their sum */
};

/* Ask when the process has ended. The caller frees the list. */
struct mapped_shares mapped_parameters_of(const struct process *process, uint16_t space);

/* A parameter is found some time after it was mapped, and perhaps after the peak. So it counts for
 * the peak unless it was unmapped before that, or was found only after others had been unmapped,
 * as when a second model replaces the first. Pass the first function's result to the second. */
uint64_t first_unmap_since_peak(const struct process *process, uint16_t space);
bool was_mapped_at_peak(const struct process *process, const struct mapped_parameter *mapped,
                        uint64_t first_unmap);
