/* A cache of unwinding rules that all processes of the job share. Learning rules is half of what
 * stacks cost a short process, and a job mostly runs the same few programs. These functions take no
 * lock. */
#pragma once

#include "record/stacks/rules.h"

/* `key` is a hash of a module's build id and of the offset in it. */
bool shared_rule_find(uint64_t key, struct frame_rule *rule);

/* If the key's entries are all in use, `random` chooses the one to replace. */
void shared_rule_add(uint64_t key, struct frame_rule rule, unsigned random);
