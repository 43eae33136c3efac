/* The rules that the job's processes have learnt. Learning is half of what stacks cost a short
 * process, and a job mostly runs the same few programs. These take no lock. */
#pragma once

#include "record/stacks/rules.h"

/* `key` is a hash of a module's build id and of the offset in it. */
bool shared_rule_find(uint64_t key, struct frame_rule *rule);

/* It may take the place of another, which `random` chooses. */
void shared_rule_add(uint64_t key, struct frame_rule rule, unsigned random);
