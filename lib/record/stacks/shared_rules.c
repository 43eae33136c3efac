#include "record/stacks/shared_rules.h"

#include <string.h>

#include "record/job.h"
#include "record/stacks/hash.h"

#define PROBES 4

_Static_assert(sizeof(struct frame_rule) == 2 * sizeof(uint64_t), "a rule must fill an entry");

static struct spool_rule *entry_at(uint64_t key, unsigned probe)
{
    return &((struct spool_job_file *)job_link.job)->rules[(key + probe) % SPOOL_RULES];
}

/* The checksum covers the key. It also rejects an entry that is half written, or that two writers
 * have mixed. */
static uint64_t checksum(uint64_t key, const uint64_t words[2])
{
    return hash_next(hash_next(key, words[0]), words[1]) | 1;
}

bool shared_rule_find(uint64_t key, struct frame_rule *rule)
{
    for (unsigned probe = 0; probe < PROBES; probe++) {
        const struct spool_rule *entry = entry_at(key, probe);
        uint64_t words[2] = {entry->words[0], entry->words[1]};

        if (entry->checksum == checksum(key, words)) {
            memcpy(rule, words, sizeof(*rule));
            return true;
        }
    }
    return false;
}

void shared_rule_add(uint64_t key, struct frame_rule rule, unsigned random)
{
    unsigned probe = 0;
    uint64_t words[2];

    while (probe < PROBES && entry_at(key, probe)->checksum)
        probe++;

    struct spool_rule *entry = entry_at(key, probe < PROBES ? probe : random % PROBES);
    memcpy(words, &rule, sizeof(words));
    entry->words[0] = words[0];
    entry->words[1] = words[1];
    entry->checksum = checksum(key, words);
}
