/* Groups optimizer updates into training iterations, however many optimizers take part in each. */
#pragma once

#include <stdint.h>

/* Call these in pairs, around an update. They take no lock and keep errno. */
void update_begin(uint64_t optimizer);
void update_end(void);
