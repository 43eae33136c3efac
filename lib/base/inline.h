#pragma once

/* For the parts of a loop that runs once for each event, where the compiler would leave a call. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

/* Without this, gcc takes the rest of a loop that has many exits for cold, and makes it small. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)
