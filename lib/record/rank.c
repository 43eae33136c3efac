#include "record/rank.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/affixes.h"
#include "base/memory.h"
#include "base/quantity.h"
#include "record/environment.h"
#include "record/state.h"
#include "spool/system.h"

#define MAX_RANK (INT32_MAX - 1)
#define BLANKS " \t\r\n"

static int64_t number_in(const char *variable)
{
    const char *text = environment_get(variable);
    uint64_t number;

    return text && parse_count(text, &number) && number <= MAX_RANK ? (int64_t)number : -1;
}

/* Returns the end of the JSON string that starts here. */
static const char *skip_string(const char *at)
{
    for (at++; *at && *at != '"'; at++) {
        if (*at == '\\' && at[1])
            at++;
    }
    return *at ? at + 1 : at;
}

/* The comma or closing bracket that ends the JSON value here, or the end of the text. */
static const char *skip_value(const char *at)
{
    for (int depth = 0; *at && (depth || !strchr(",]}", *at));) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return at;
}

/* The value of an object's member, or "". The key includes its quotes. */
static const char *member(const char *object, const char *key)
{
    object += strspn(object, BLANKS);
    if (*object != '{')
        return "";
    for (const char *at = object; *at == '{' || *at == ','; at = skip_value(at)) {
        at += 1 + strspn(at + 1, BLANKS);
        if (starts_with(at, key))
            return at + strlen(key) + strspn(at + strlen(key), BLANKS ":");
    }
    return "";
}

static int64_t count_items(const char *list)
{
    int64_t count = 0;

    if (*list != '[' || list[1 + strspn(list + 1, BLANKS)] == ']')
        return 0;
    for (const char *at = list; *at == '[' || *at == ','; at = skip_value(at + 1))
        count++;
    return count;
}

/* Chiefs come first, then workers. Parameter servers and evaluators get a role and no rank. */
static int64_t tensorflow_rank(const char *config, struct assignment *assignment)
{
    const char *task = member(config, "\"task\""), *cluster = member(config, "\"cluster\"");
    const char *type = member(task, "\"type\""), *digits = member(task, "\"index\"");
    int64_t chiefs = count_items(member(cluster, "\"chief\"")), index = 0;

    digits += *digits == '"';
    size_t length = strspn(digits, "0123456789");
    if (!length || length > 9 || *type != '"')
        return -1;
    for (size_t i = 0; i < length; i++)
        index = index * 10 + (digits[i] - '0');
    assignment->launcher = LAUNCHER_TENSORFLOW;
    assignment->world_size = (uint32_t)(chiefs + count_items(member(cluster, "\"worker\"")));
    if (starts_with(type, "\"worker\""))
        return index + chiefs;
    if (starts_with(type, "\"chief\""))
        return index;

    size_t letters = strcspn(type + 1, "\"");
    snprintf(assignment->role, sizeof(assignment->role), "%.*s %.*s",
             letters < 12 ? (int)letters : 12, type + 1, (int)length, digits);
    return -1;
}

/* An inner launcher inherits the outer one's variables, so the launchers that usually run inside
 * others are tried first. */
static const struct {
    enum launcher launcher;
    const char *rank, *size;
    const char *proof; /* must be set too, or NULL */
} sources[] = {
    {LAUNCHER_TORCH, "RANK", "WORLD_SIZE", NULL},
    {LAUNCHER_OPEN_MPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL},
    {LAUNCHER_PMI, "PMI_RANK", "PMI_SIZE", NULL},
    {LAUNCHER_PMI, "PMI_ID", "PMI_SIZE", "PMI_PORT"},
    {LAUNCHER_TENSORFLOW, "TF_CONFIG", NULL, NULL},
    /* A batch script has SLURM_PROCID=0 too, though nothing launched it as a rank. */
    {LAUNCHER_SLURM, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_ID"},
};

static bool name_slurm_run(struct assignment *assignment)
{
    const char *job = environment_get("SLURM_JOB_ID"), *step = environment_get("SLURM_STEP_ID");
    int64_t restarts = number_in("SLURM_RESTART_COUNT");
    char attempt[32] = "";

    if (!job)
        job = environment_get("SLURM_JOBID");
    if (restarts > 0)
        snprintf(attempt, sizeof(attempt), ", restart %lld", (long long)restarts);
    if (job)
        snprintf(assignment->run, sizeof(assignment->run), "Slurm job %.24s%s%.12s%s", job,
                 step ? "." : "", step ? step : "", attempt);
    return job;
}

static bool name_run_by(struct assignment *assignment, const char *kind, const char *variable)
{
    const char *id = environment_get(variable);

    /* Without --rdzv-id, torchrun calls every run "none". */
    if (!id || strcmp(id, "none") == 0)
        return false;
    snprintf(assignment->run, sizeof(assignment->run), "%.16s %.76s", kind, id);
    return true;
}

/* Names the run by the id from the launcher that gave the rank or, failing that, from a launcher
 * around it. */
static void name_run(struct assignment *assignment)
{
    if (assignment->launcher == LAUNCHER_TORCH &&
        name_run_by(assignment, "torchrun", "TORCHELASTIC_RUN_ID"))
        return;
    if (environment_get("OMPI_COMM_WORLD_RANK") &&
        (name_run_by(assignment, "Open MPI job", "OMPI_MCA_ess_base_jobid") ||
         name_run_by(assignment, "Open MPI job", "PMIX_NAMESPACE")))
        return;
    if (!name_slurm_run(assignment))
        name_run_by(assignment, "PMI job", "PMI_JOBID");
}

static int64_t rank_from(size_t source, struct assignment *assignment)
{
    enum launcher launcher = sources[source].launcher;
    const char *text = environment_get(sources[source].rank), *proof = sources[source].proof;

    if (!text || (proof && !environment_get(proof)))
        return -1;
    if (launcher == LAUNCHER_TENSORFLOW)
        return tensorflow_rank(text, assignment);

    int64_t rank = number_in(sources[source].rank), size = number_in(sources[source].size);
    if (launcher == LAUNCHER_SLURM && number_in("SLURM_STEP_NUM_TASKS") > 0)
        size = number_in("SLURM_STEP_NUM_TASKS");
    if (rank >= 0) {
        assignment->launcher = launcher;
        assignment->world_size = size > rank ? (uint32_t)size : 0;
    }
    return rank;
}

int64_t find_rank(struct assignment *assignment)
{
    int64_t rank = -1;

    *assignment = (struct assignment){0};
    for (size_t i = 0; !assignment->launcher && i < COUNT_OF(sources); i++)
        rank = rank_from(i, assignment);
    if (assignment->launcher)
        name_run(assignment);
    return rank;
}

/* ---- Ranks that programs assign themselves */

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
