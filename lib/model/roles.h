/* What the tensors at a pool's peak are for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum role {
    ROLE_PARAMETERS,
    ROLE_GRADIENTS,
    ROLE_OPTIMIZER,
    ROLE_ACTIVATIONS,
    ROLE_OTHER,
    ROLE_COUNT,
};

struct roles {
    bool known; /* the space is a framework's pool */
    uint64_t bytes[ROLE_COUNT];
};

const char *role_name(enum role role);

/* Without stacks, everything is other. */
static inline bool roles_are_telling(const struct roles *roles)
{
    for (int role = 0; role < ROLE_OTHER; role++) {
        if (roles->bytes[role])
            return true;
    }
    return false;
}
