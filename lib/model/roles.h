/* What the tensors at the peak of a framework's pool are used for. */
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
    bool known; /* false unless the space is a framework's pool */
    uint64_t bytes[ROLE_COUNT];
};

const char *role_name(enum role role);

/* Whether any tensor has a role but ROLE_OTHER. None has if stacks were not recorded. */
static inline bool roles_are_telling(const struct roles *roles)
{
    for (int role = 0; role < ROLE_OTHER; role++) {
        if (roles->bytes[role])
            return true;
    }
    return false;
}
