/* Does what its arguments say, one after the other, and prints its ledger. */
#include <fcntl.h>
#include <grp.h>
#include <memtrace.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "own_ledger.h"

SCENARIO(blocks)
{
    churn(number(argument));
}

SCENARIO(hold)
{
    keep(number(argument));
}

/* Ten blocks in each. */
SCENARIO(steps)
{
    for (size_t step = number(argument); step--;) {
        memtrace_step_begin(NULL);
        churn(10);
    }
}

SCENARIO(end_step)
{
    memtrace_step_end();
}

SCENARIO(is_recording)
{
    dprintf(STDOUT_FILENO, "recording %d\n", memtrace_is_recording());
}

SCENARIO(tally)
{
    print_ledger();
}

SCENARIO(wait_here)
{
    pause_for_test();
}

SCENARIO(die)
{
    print_ledger();
    raise(SIGKILL);
}

SCENARIO(child)
{
    pid_t pid = fork();

    if (pid == 0) {
        reset_ledger();
        churn(number(argument));
        print_ledger();
        _exit(0);
    }
    reap(pid, 0);
}

/* It allocates once before its parent goes on, and then only when its parent has ended. */
SCENARIO(worker)
{
    int started[2], parent[2];
    char byte;

    REQUIRE(pipe(started) == 0 && pipe(parent) == 0);
    if (fork() == 0) {
        churn(1);
        close(started[1]);
        close(parent[1]);
        REQUIRE(read(parent[0], &byte, 1) == 0);
        churn(number(argument));
        _exit(0);
    }
    close(started[1]);
    REQUIRE(read(started[0], &byte, 1) == 0);
}

static pthread_barrier_t all_started;

static void *churn_in_company(void *unused)
{
    churn(1);
    pthread_barrier_wait(&all_started);
    churn(1000);
    return unused;
}

SCENARIO(threads)
{
    pthread_t ids[64];
    size_t count = number(argument);

    REQUIRE(count <= LENGTH(ids));
    pthread_barrier_init(&all_started, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&ids[i], NULL, churn_in_company, NULL) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(ids[i], NULL);
}

static void lower_limit(int resource, size_t value)
{
    REQUIRE(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

SCENARIO(limit_file_size)
{
    lower_limit(RLIMIT_FSIZE, number(argument));
}

SCENARIO(exhaust_descriptors)
{
    lower_limit(RLIMIT_NOFILE, 16);
    while (dup(STDOUT_FILENO) >= 0)
        continue;
}

SCENARIO(become)
{
    uid_t user = (uid_t)number(argument);
    REQUIRE(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0);
}

SCENARIO(fill_disk)
{
    static const char page[4096];
    int fd = open(argument, O_WRONLY | O_CREAT | O_APPEND, 0600);

    while (write(fd, page, sizeof(page)) > 0)
        continue;
    REQUIRE(errno == ENOSPC);
    close(fd);
}

/* As a daemon does that closes stderr and later opens a data file. */
SCENARIO(reuse_stderr)
{
    close(STDERR_FILENO);
    REQUIRE(open(argument, O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
}

SCENARIO(change_folder)
{
    REQUIRE(chdir(argument) == 0);
}

/* Prints how many mebibytes of its address space the program can have. */
SCENARIO(measure_room)
{
    static void *pieces[4096];
    size_t count = 0;

    while (count < LENGTH(pieces) && (pieces[count] = malloc(1 << 20)))
        count++;
    for (size_t i = 0; i < count; i++) {
        count_block(1 << 20);
        count_free(1 << 20);
        free(pieces[i]);
    }
    dprintf(STDOUT_FILENO, "room %zu\n", count);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        ROW(blocks),
        ROW(hold),
        ROW(steps),
        ROW(end_step),
        ROW(is_recording),
        ROW(tally),
        ROW(wait_here),
        ROW(die),
        ROW(child),
        ROW(worker),
        ROW(threads),
        ROW(limit_file_size),
        ROW(exhaust_descriptors),
        ROW(become),
        ROW(fill_disk),
        ROW(reuse_stderr),
        ROW(change_folder),
        ROW(measure_room),
    };

    (void)argc;
    play(argv + 1, scenarios, LENGTH(scenarios));
    print_ledger();
    return 0;
}
