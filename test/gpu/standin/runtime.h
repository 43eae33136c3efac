/* What the files of the stand-in's cudart share. */
#pragma once

#include "standin.h"

#pragma GCC visibility push(hidden)

/* Asks the resolver for the call behind an exported name. */
void *driver_function(const char *symbol);

/* Starts the runtime, and gives the thread a context if it has none. */
int start_context(void);

/* Keeps a failure as the last error. The stand-in driver's codes mean the same in the runtime. */
cudaError_t remember(int result);

#pragma GCC visibility pop

#define DRIVER(symbol)                                                                             \
    ({                                                                                             \
        static __typeof__(symbol) *_Atomic known;                                                  \
        if (!known)                                                                                \
            known = driver_function(#symbol);                                                      \
        (__typeof__(symbol) *)known;                                                               \
    })

/* The whole of a call that is one call of the driver. */
#define FORWARD(symbol, ...)                                                                       \
    ({                                                                                             \
        int refusal = start_context();                                                             \
        remember(refusal ? refusal : (int)DRIVER(symbol)(__VA_ARGS__));                            \
    })
