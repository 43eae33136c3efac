/* Confines itself with seccomp, and goes on allocating. `trap` and `way` apply to later filters. */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "bare_call.h"
#include "own_ledger.h"
#include "seccomp_filter.h"

#define MOST_RULES 1024

static unsigned punishment = SECCOMP_RET_KILL_PROCESS;
static const char *installing = "prctl";
static char **command;

static bool is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

SCENARIO(trap)
{
    punishment = SECCOMP_RET_TRAP;
}

SCENARIO(way)
{
    installing = argument;
}

static void install(struct sock_filter *rules, size_t count)
{
    struct sock_fprog program = {(unsigned short)count, rules};
    unsigned flags = is(installing, "all_threads") ? SECCOMP_FILTER_FLAG_TSYNC : 0;

    if (is(installing, "instruction")) {
        REQUIRE(bare_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0) == 0);
        REQUIRE(bare_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program) == 0);
        return;
    }
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    if (is(installing, "prctl"))
        REQUIRE(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) == 0);
    else
        REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0);
}

/* `names` is a list with commas. */
static void filter_calls(const char *names, unsigned listed, unsigned others)
{
#define CALL(name)                                                                                 \
    {                                                                                              \
        "," #name ",", SYS_##name                                                                  \
    }
    static const struct {
        const char *name;
        unsigned number;
    } calls[] = {
        CALL(openat), CALL(write),   CALL(brk),       CALL(exit_group),  CALL(mmap),
        CALL(munmap), CALL(madvise), CALL(flock),     CALL(fallocate),   CALL(getrandom),
        CALL(clone),  CALL(clone3),  CALL(prctl),     CALL(uname),       CALL(statfs),
        CALL(waitid), CALL(tgkill),  CALL(getrusage), CALL(close_range), CALL(pidfd_open),
        CALL(socket), CALL(gettid),  CALL(ioctl),
    };
    struct sock_filter rules[MOST_RULES] = {LOAD_FIELD(nr)};
    size_t count = 1;
    char list[512];

    snprintf(list, sizeof(list), ",%s,", names);
    for (size_t i = 0; i < LENGTH(calls); i++) {
        if (strstr(list, calls[i].name)) {
            rules[count++] = (struct sock_filter)UNLESS_EQUAL_SKIP(calls[i].number, 1);
            rules[count++] = (struct sock_filter)ANSWER(listed);
        }
    }
    REQUIRE(count > 1);
    rules[count++] = (struct sock_filter)ANSWER(others);
    install(rules, count);
}

SCENARIO(forbid)
{
    filter_calls(argument, punishment, SECCOMP_RET_ALLOW);
}

SCENARIO(allow)
{
    filter_calls(argument, SECCOMP_RET_ALLOW, punishment);
}

/* By arithmetic on the flags, so that the whole of a filter has to be understood. */
SCENARIO(forbid_opening_to_write)
{
    struct sock_filter rules[] = {
        LOAD_FIELD(nr),
        UNLESS_EQUAL_SKIP(SYS_openat, 8),
        LOAD_FIELD(args[2]),
        BPF_STMT(BPF_ST, 3),
        BPF_STMT(BPF_LDX | BPF_MEM, 3),
        BPF_STMT(BPF_MISC | BPF_TXA, 0),
        BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 30),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 0, 0, 2),
        BPF_STMT(BPF_LD | BPF_IMM, punishment),
        BPF_STMT(BPF_RET | BPF_A, 0),
        ANSWER(SECCOMP_RET_ALLOW),
    };

    install(rules, LENGTH(rules));
}

/* libseccomp makes such calls to learn what the kernel has. */
SCENARIO(fail_to_confine)
{
    struct sock_filter kill_all[] = {ANSWER(punishment), LOAD_FIELD(nr)};
    struct sock_fprog programs[] = {{LENGTH(kill_all), kill_all}, {1, NULL}, {1, (void *)8}};

    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) == -1 && errno == EINVAL);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (void *)8) == -1 && errno == EFAULT);
    for (size_t i = 0; i < LENGTH(programs); i++)
        REQUIRE(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &programs[i]) == -1);
}

SCENARIO(blocks)
{
    size_t *block = realloc(take(1), LEDGER_FLOOR + 2);

    count_free(LEDGER_FLOOR + 1);
    count_block(*block = LEDGER_FLOOR + 2);
    give(block);
    churn(number(argument));
}

/* The heap has grown beforehand, so that malloc needs no system call. */
SCENARIO(strict)
{
    blocks("100");
    if (prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_STRICT) != 0)
        _exit(77); /* a process that has a filter cannot change its mode */
    blocks(argument);
    print_ledger();
    syscall(SYS_exit, 0);
}

static pthread_t workers[8];
static atomic_bool workers_done;

static void *work(void *unused)
{
    do
        churn(100);
    while (!workers_done);
    churn(2000);
    return unused;
}

SCENARIO(start_threads)
{
    for (size_t i = 0; i < LENGTH(workers); i++)
        REQUIRE(pthread_create(&workers[i], NULL, work, NULL) == 0);
}

SCENARIO(join_threads)
{
    workers_done = true;
    for (size_t i = 0; i < LENGTH(workers); i++)
        pthread_join(workers[i], NULL);
}

static void *confine_and_work(void *names)
{
    forbid(names);
    churn(20000);
    return NULL;
}

SCENARIO(forbid_in_thread)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, confine_and_work, (void *)argument) == 0);
    pthread_join(thread, NULL);
}

SCENARIO(child)
{
    pid_t pid = fork();

    if (pid == 0) {
        reset_ledger();
        churn(5);
        print_ledger();
        _exit(0);
    }
    reap(pid, 0);
}

/* Runs what follows `--`, with an environment that was copied before any filter. */
static char *first_environment[1024];

SCENARIO(start)
{
    pid_t pid;

    if (is(argument, "execv"))
        execv(command[0], command);
    else if (is(argument, "execve"))
        execve(command[0], command, first_environment);
    REQUIRE(posix_spawn(&pid, command[0], NULL, NULL, command, first_environment) == 0);
    reap(pid, 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        ROW(trap),
        ROW(way),
        ROW(forbid),
        ROW(allow),
        ROW(forbid_opening_to_write),
        ROW(fail_to_confine),
        ROW(blocks),
        ROW(strict),
        ROW(start_threads),
        ROW(join_threads),
        ROW(forbid_in_thread),
        ROW(child),
        ROW(start),
    };

    for (size_t i = 0; environ[i] && i + 1 < LENGTH(first_environment); i++)
        first_environment[i] = environ[i];
    for (int i = 1; i < argc && !command; i++) {
        if (is(argv[i], "--")) {
            argv[i] = NULL;
            command = argv + i + 1;
        }
    }
    play(argv + 1, scenarios, LENGTH(scenarios));
    print_ledger();
    return 0;
}
