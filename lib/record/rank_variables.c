#include "record/rank_variables.h"

#include <errno.h>
#include <string.h>

#include "base/quantity.h"
#include "record/environment.h"
#include "record/state.h"
#include "spool/system.h"

static const char names[RANK_VARIABLES][12] = {
    [VARIABLE_RANK] = "RANK",
    [VARIABLE_LOCAL_RANK] = "LOCAL_RANK",
    [VARIABLE_NODE_RANK] = "NODE_RANK",
    [VARIABLE_WORLD_SIZE] = "WORLD_SIZE",
};

static uint32_t plus_1(const char *text)
{
    uint64_t number;

    return text && parse_count(text, &number) && number < MOST_CLAIMED_RANKS ? (uint32_t)number + 1
                                                                             : 0;
}

/* Returns NULL if the process is not recording, or is a vfork child. */
static struct rank_variables *own_variables(void)
{
    return atomic_load(&recorder->phase) == PHASE_RECORDING && recorder->writer.pid == sys_getpid()
               ? &recorder->writer.header->rank_variables
               : NULL;
}

void read_rank_variables(struct rank_variables *variables)
{
    for (size_t i = 0; i < RANK_VARIABLES; i++) {
        if (!variables->values_plus_1[i])
            variables->values_plus_1[i] = plus_1(environment_get(names[i]));
    }
    if (!variables->values_plus_1[VARIABLE_NODE_RANK])
        variables->values_plus_1[VARIABLE_NODE_RANK] = plus_1(environment_get("GROUP_RANK"));
}

static void note_value(size_t index, uint32_t value_plus_1)
{
    struct rank_variables *variables = own_variables();
    uint32_t bit = 1U << index;

    if (!variables || !value_plus_1)
        return;
    if (index <= VARIABLE_LOCAL_RANK && variables->set_by_itself & bit &&
        variables->values_plus_1[index] != value_plus_1)
        variables->hands_out_ranks = true;
    variables->values_plus_1[index] = value_plus_1;
    variables->set_by_itself |= bit;
    read_rank_variables(variables);
}

void record_variable(const char *name, size_t length, const char *value)
{
    int saved = errno;

    for (size_t i = 0; i < RANK_VARIABLES; i++) {
        if (length == strlen(names[i]) && memcmp(name, names[i], length) == 0)
            note_value(i, plus_1(value));
    }
    errno = saved;
}
