/* Looks for any sign of a tracer among its threads, signals, children and descriptors. */
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "own_ledger.h"

#define BLOCKS_TO_GROW_THE_SPOOL 200000

static void print_status(void)
{
    static const char *const wanted[] = {"Umask",  "Threads", "SigPnd", "ShdPnd",
                                         "SigBlk", "SigIgn",  "SigCgt"};
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];

    REQUIRE(status);
    while (fgets(line, sizeof(line), status)) {
        for (size_t i = 0; i < LENGTH(wanted); i++) {
            if (strncmp(line, wanted[i], strlen(wanted[i])) == 0)
                dprintf(STDOUT_FILENO, "%s", line);
        }
    }
    fclose(status);
}

static void print_descriptors(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        if (fcntl(fd, F_GETFD) >= 0)
            dprintf(STDOUT_FILENO, "descriptor %d\n", fd);
    }
}

SCENARIO(describe)
{
    for (int round = 0; round < 2; round++) {
        print_status();
        print_descriptors();
        churn(BLOCKS_TO_GROW_THE_SPOOL);
    }
}

/* The test starts it with SIGCHLD blocked, so one that came before main is pending too. */
SCENARIO(expect_no_child)
{
    sigset_t pending;

    churn(BLOCKS_TO_GROW_THE_SPOOL);
    REQUIRE(poll(NULL, 0, 200) == 0);
    REQUIRE(sigpending(&pending) == 0 && !sigismember(&pending, SIGCHLD));
    REQUIRE(wait(NULL) < 0 && errno == ECHILD);
}

/* As an init does, it waits until no child is left. */
SCENARIO(reap_all)
{
    int reaped = 0;

    if (fork() == 0) {
        fork();
        _exit(0);
    }
    while (wait(NULL) > 0)
        reaped++;
    dprintf(STDOUT_FILENO, "reaped %d\n", reaped);
}

static volatile sig_atomic_t signals;

static void count_signal(int signal)
{
    (void)signal;
    signals++;
}

SCENARIO(churn_under_signals)
{
    struct itimerval often = {{0, 100}, {0, 100}};

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    churn(1500000);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    REQUIRE(signals > 0);
}

static void exit_from_handler(int signal)
{
    _exit(signal);
}

SCENARIO(end_in_handler)
{
    keep(1);
    print_ledger();
    signal(SIGALRM, exit_from_handler);
    ualarm(5000, 0);
    for (;;)
        free(malloc(40));
}

static sigjmp_buf before_fault;

static void jump_back(int signal)
{
    siglongjmp(before_fault, signal);
}

/* The fault comes inside the allocator, as it looks at the block's header. */
SCENARIO(jump_out_of_free)
{
    char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump_back}, NULL);
    if (!sigsetjmp(before_fault, 1))
        free(page + 64); // NOLINT(clang-analyzer-unix.Malloc)
    churn(5);
}

/* The first signal is handled as a request to save and leave. */
SCENARIO(await_signal)
{
    sigset_t wanted;
    int signal;

    sigemptyset(&wanted);
    sigaddset(&wanted, (int)number(argument));
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    pause_for_test();
    REQUIRE(sigwait(&wanted, &signal) == 0);
    churn(BLOCKS_TO_GROW_THE_SPOOL);
}

SCENARIO(reuse_descriptors)
{
    int fds[8];
    char text[8];
    struct stat status;

    closefrom(3);
    for (size_t i = 0; i < LENGTH(fds); i++) {
        fds[i] = open(".", O_TMPFILE | O_RDWR, 0600);
        REQUIRE(fds[i] == 3 + (int)i && write(fds[i], "abcdef", 6) == 6);
        lseek(fds[i], 2, SEEK_SET);
    }
    churn(BLOCKS_TO_GROW_THE_SPOOL);
    for (size_t i = 0; i < LENGTH(fds); i++) {
        REQUIRE(read(fds[i], text, sizeof(text)) == 4 && memcmp(text, "cdef", 4) == 0);
        REQUIRE(fstat(fds[i], &status) == 0 && status.st_size == 6);
    }
    print_descriptors();
}

/* Started with all three standard descriptors closed, it makes this file its stdout. */
SCENARIO(start_without_descriptors)
{
    churn(BLOCKS_TO_GROW_THE_SPOOL);
    REQUIRE(open("/dev/null", O_RDONLY) == STDIN_FILENO);
    REQUIRE(open(argument, O_WRONLY | O_CREAT | O_TRUNC, 0600) == STDOUT_FILENO);
    print_descriptors();
}

SCENARIO(close_outputs_and_wait)
{
    char byte;

    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    _exit((int)read(STDIN_FILENO, &byte, 1));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        ROW(describe),
        ROW(expect_no_child),
        ROW(reap_all),
        ROW(churn_under_signals),
        ROW(end_in_handler),
        ROW(jump_out_of_free),
        ROW(await_signal),
        ROW(reuse_descriptors),
        ROW(start_without_descriptors),
        ROW(close_outputs_and_wait),
    };

    (void)argc;
    play(argv + 1, scenarios, LENGTH(scenarios));
    print_ledger();
    return 0;
}
