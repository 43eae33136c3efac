/* A timer's handler forks while the program allocates, and each child returns from the handler.
 * Usage: handler_forks WAY CHILDREN */
#include <sys/time.h>

#include "own_ledger.h"
#include "ways_to_fork.h"

/* A child's own blocks are larger than the one that may have been under way at its fork. */
#define CHILD_EXTRA 1000

static const char *way;
static volatile sig_atomic_t is_child, children;

static void set_timer(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50 + children % 100}, NULL);
}

static void fork_and_return(int signal)
{
    int saved = errno;
    pid_t child = fork_by(way);

    (void)signal;
    is_child = child == 0;
    if (!is_child) {
        reap(child, 0);
        children++;
        set_timer();
    }
    errno = saved;
}

/* Paths of many depths keep the table of stacks at work. */
__attribute__((noinline)) static void churn_below(unsigned path, size_t extra)
{
    if (path > 1 && path % 2)
        churn_below(path / 2, extra);
    else if (path > 1)
        churn_below(path / 2, extra + 1);
    else
        give(take(extra));
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    way = argv[1];
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_and_return}, NULL);
    set_timer();
    for (unsigned turn = 0; !is_child && (size_t)children < number(argv[2]); turn++)
        churn_below(turn % 4096, 0);
    signal(SIGALRM, SIG_IGN);
    if (is_child) {
        reset_ledger();
        for (unsigned turn = 0; turn < 20; turn++)
            churn_below(turn, CHILD_EXTRA);
    }
    print_ledger();
    return 0;
}
