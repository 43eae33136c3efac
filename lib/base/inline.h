#pragma once

/* For functions in a loop that runs once per event, which the compiler would otherwise not
 * inline. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

/* Marks an unlikely exit from a loop. Without it, gcc assumes that the rest of a loop with many
 * exits seldom runs, and optimises it for size. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)
