#include "collect/family/rank_claims.h"

static const struct relative *elder_of(const struct collector *collector, size_t index)
{
    const struct process *ledger = &collector->processes.items[index]->ledger;

    while (index--) {
        const struct tracked *elder = collector->processes.items[index];

        if (elder->ledger.pid == ledger->pid || elder->ledger.pid == ledger->ppid)
            return relative_of(collector, elder);
    }
    return NULL;
}

static bool is_claim(const struct tracked *process, const struct rank_variables *own,
                     const struct rank_variables *inherited)
{
    if (own->set_by_itself)
        return true;
    /* A process that began with RANK has its rank already. */
    return process->ledger.assignment.launcher != LAUNCHER_TORCH &&
           own->values_plus_1[VARIABLE_LOCAL_RANK] &&
           (inherited->hands_out_ranks || own->values_plus_1[VARIABLE_LOCAL_RANK] !=
                                              inherited->values_plus_1[VARIABLE_LOCAL_RANK]);
}

static void put_claim(struct collector *collector, const struct tracked *process,
                      const struct rank_variables *variables)
{
    struct job_family *job = &collector->job.family;
    struct rank_claim claim = {process->ledger.number, process->ledger.pid, process->ledger.rank,
                               *variables};

    collector->family->has_news = true;
    for (size_t i = 0; i < job->claims.count; i++) {
        if (job->claims.items[i].number == claim.number) {
            job->claims.items[i] = claim;
            return;
        }
    }
    if (job->claims.count < MAX_RANK_CLAIMS)
        ARRAY_PUSH(job->claims, claim);
}

void note_rank_claims(struct collector *collector)
{
    static const struct rank_variables none;

    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];
        struct relative *relative = relative_of(collector, process);
        struct rank_variables own = process->spool.header->rank_variables;

        if (!relative || memcmp(&own, &relative->noted, sizeof(own)) == 0)
            continue;

        const struct relative *elder = elder_of(collector, i);
        relative->noted = own;
        if (is_claim(process, &own, elder ? &elder->variables : &none))
            put_claim(collector, process, &own);
        relative->variables = own;
    }
}

void inherit_rank_variables(struct collector *collector, size_t index, struct relative *relative)
{
    const struct relative *elder = elder_of(collector, index);

    if (elder)
        relative->variables = elder->variables;
}
