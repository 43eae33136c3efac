#include "record/spare_stack.h"

#include "record/state.h"
#include "spool/system.h"

#define STACK_COUNT 4
#define STACK_SIZE (32 << 10)

/* In record/stacks/switch.S. */
HIDDEN void call_with_stack(void *argument, void (*work)(void *), void *top);

static _Alignas(64) char stacks[STACK_COUNT][STACK_SIZE];

void switch_to_spare_stack(void (*work)(void *), void *argument, uint64_t mask)
{
    _Atomic uint32_t *taken = &recorder->spare_stacks_taken;
    bool is_on_one = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stacks < sizeof(stacks);

    for (unsigned i = 0; i < STACK_COUNT && !is_on_one && mask != SIGNALS_NOT_BLOCKED; i++) {
        if (!(atomic_fetch_or(taken, 1U << i) >> i & 1)) {
            call_with_stack(argument, work, stacks[i] + STACK_SIZE);
            atomic_fetch_and(taken, ~(1U << i));
            return;
        }
    }
    work(argument);
}

void call_on_spare_stack(void (*work)(void *), void *argument)
{
    uint64_t mask = sys_block_signals(ALL_SIGNALS);

    switch_to_spare_stack(work, argument, mask);
    sys_restore_signals(mask);
}
