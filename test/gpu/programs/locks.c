/* A signal handler asks for the lock that its thread holds, and for another. Prints the loss. */
#include <signal.h>
#include <unistd.h>

#include "../../../preload/cuda/shared_state.h"
#include "check.h"
#include "record/record.h"

static void *_Atomic interrupted_slot, *_Atomic other_slot;
static volatile sig_atomic_t got_interrupted, got_other;
static const char *volatile loss = "";

void record_loss(const char *text)
{
    loss = text;
}

static void take_both(int number)
{
    LOCKED(struct lock, interrupted, interrupted_slot);
    LOCKED(struct lock, other, other_slot);

    (void)number;
    got_interrupted = interrupted != NULL;
    got_other = other != NULL;
}

static void interrupt_a_holder(void)
{
    LOCKED(struct lock, lock, interrupted_slot);
    CHECK(lock && raise(SIGTERM) == 0);
}

int main(void)
{
    alarm(10);
    CHECK(sigaction(SIGTERM, &(struct sigaction){.sa_handler = take_both}, NULL) == 0);
    interrupt_a_holder();
    CHECK(!got_interrupted && got_other);
    CHECK(raise(SIGTERM) == 0 && got_interrupted && got_other);
    puts(loss);
    return 0;
}
