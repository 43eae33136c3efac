/* Lists the processes whose rank variables differ from those that they inherited. */
#include "collect/family/state.h"

static const struct family_member *predecessor_of(const struct collector *collector, size_t index)
{
    const struct process *ledger = &collector->processes.items[index]->ledger;

    while (index--) {
        const struct tracked *predecessor = collector->processes.items[index];

        if (predecessor->ledger.pid == ledger->pid || predecessor->ledger.pid == ledger->ppid)
            return family_member_of(collector, predecessor);
    }
    return NULL;
}

static bool is_claim(const struct tracked *process, const struct rank_variables *own,
                     const struct rank_variables *inherited)
{
    if (own->set_by_itself)
        return true;
    /* A process that was started with RANK set already has its rank, and makes no claim. */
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
        struct family_member *member = family_member_of(collector, process);
        struct rank_variables own = process->spool.header->rank_variables;

        if (!member || memcmp(&own, &member->noted, sizeof(own)) == 0)
            continue;

        const struct family_member *predecessor = predecessor_of(collector, i);
        member->noted = own;
        if (is_claim(process, &own, predecessor ? &predecessor->variables : &none))
            put_claim(collector, process, &own);
        member->variables = own;
    }
}

void inherit_rank_variables(struct collector *collector, size_t index, struct family_member *member)
{
    const struct family_member *predecessor = predecessor_of(collector, index);

    if (predecessor)
        member->variables = predecessor->variables;
}
