/* Every way to make a process, and to replace one. Each process prints its own ledger. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "own_ledger.h"
#include "ways_to_fork.h"

static char *self;

static bool is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

SCENARIO(leaf)
{
    churn(number(argument));
    keep(5);
}

SCENARIO(show)
{
    const char *value = getenv(argument);
    dprintf(STDOUT_FILENO, "%s=%s\n", argument, value ? value : "");
}

SCENARIO(children)
{
    size_t *inherited[] = {take(1), take(2)};

    for (size_t i = 1; i <= 8; i++) {
        pid_t child = fork_by(argument);

        if (child == 0) {
            reset_ledger();
            free(inherited[0]);
            inherited[1] = realloc(inherited[1], 2 * LEDGER_FLOOR);
            count_block(2 * LEDGER_FLOOR);
            churn(1000 * i);
            print_ledger();
            _exit(0);
        }
        churn(500);
        reap(child, 0);
    }
    give(inherited[0]);
    give(inherited[1]);
}

static atomic_bool forks_done;

static void *allocate_meanwhile(void *unused)
{
    while (!forks_done) {
        for (int i = 0; i < 100; i++)
            free(malloc(40));
        usleep(50);
    }
    return unused;
}

static void *load_meanwhile(void *unused)
{
    while (!forks_done) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        REQUIRE(library && dlclose(library) == 0);
    }
    return unused;
}

SCENARIO(forks_among_threads)
{
    pthread_t threads[3];

    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_create(&threads[i], NULL, i ? allocate_meanwhile : load_meanwhile, NULL);
    for (size_t i = 0; i < number(argument); i++) {
        pid_t child = fork();

        if (child == 0) {
            reset_ledger();
            churn(1 + i % 5);
            print_ledger();
            _exit(0);
        }
        reap(child, 0);
    }
    forks_done = true;
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}

static pid_t vfork_and_exec(const char *path)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

    if (child == 0) {
        execl(path, path, "leaf=30", NULL);
        _exit(127);
    }
    return child;
}

static pid_t spawn(char *path, char *argument)
{
    pid_t child;
    return posix_spawn(&child, path, NULL, NULL, (char *[]){path, argument, NULL}, environ) ? -1
                                                                                            : child;
}

static void run_through_shell(const char *way)
{
    char command[PATH_MAX + 16], line[128];

    snprintf(command, sizeof(command), "'%s' leaf=30", self);
    if (is(way, "system")) {
        REQUIRE(system(command) == 0); // NOLINT(cert-env33-c)
        return;
    }

    FILE *output = popen(command, "r"); // NOLINT(cert-env33-c)
    REQUIRE(output && fgets(line, sizeof(line), output) && pclose(output) == 0);
    dprintf(STDOUT_FILENO, "%s", line);
}

SCENARIO(start)
{
    keep(1);
    if (is(argument, "vfork")) {
        reap(vfork_and_exec(self), 0);
        reap(vfork_and_exec("/no/such/program"), 127);
    } else if (is(argument, "posix_spawn")) {
        reap(spawn(self, "leaf=30"), 0);
        REQUIRE(spawn("/no/such/program", NULL) < 0);
    } else {
        run_through_shell(argument);
    }
    churn(100);
}

SCENARIO(start_and_leave)
{
    pid_t child = is(argument, "posix_spawn") ? spawn(self, "leaf=30")
                  : is(argument, "vfork")     ? vfork_and_exec(self)
                                              : fork_by(argument);

    REQUIRE(child >= 0);
    if (child == 0) {
        usleep(200000);
        leaf("30");
        return;
    }
    _exit(0);
}

SCENARIO(become_daemon)
{
    churn(3);
    print_ledger();
    REQUIRE(daemon(0, 1) == 0);
    reset_ledger();
    usleep(200000);
    churn(4000);
}

/* Those that take an environment get one more variable, to show that it arrives. */
static void exec_by(const char *way, char *path)
{
    char *arguments[] = {path, "leaf=30", "show=GIVEN", NULL}, *given[1024] = {"GIVEN=yes"};

    for (size_t i = 0; environ[i] && i + 2 < LENGTH(given); i++)
        given[i + 1] = environ[i];
    if (is(way, "execl"))
        execl(path, path, arguments[1], arguments[2], NULL);
    else if (is(way, "execlp"))
        execlp(path, path, arguments[1], arguments[2], NULL);
    else if (is(way, "execle"))
        execle(path, path, arguments[1], arguments[2], NULL, given);
    else if (is(way, "execv"))
        execv(path, arguments);
    else if (is(way, "execvp"))
        execvp(path, arguments);
    else if (is(way, "execve"))
        execve(path, arguments, given);
    else if (is(way, "execvpe"))
        execvpe(path, arguments, given);
    else if (is(way, "execveat"))
        execveat(AT_FDCWD, path, arguments, given, 0);
    else
        fexecve(open(path, O_RDONLY | O_CLOEXEC), arguments, given);
}

SCENARIO(fail_to_exec)
{
    exec_by(argument, "/dev/null");
    dprintf(STDOUT_FILENO, "errno %d\n", errno);
    churn(10);
}

SCENARIO(exec)
{
    print_ledger();
    exec_by(argument, self);
    REQUIRE(!"replaced");
}

SCENARIO(die)
{
    print_ledger();
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        ROW(leaf),          ROW(show),
        ROW(children),      ROW(forks_among_threads),
        ROW(start),         ROW(start_and_leave),
        ROW(become_daemon), ROW(fail_to_exec),
        ROW(exec),          ROW(die),
    };

    (void)argc;
    self = argv[0];
    play(argv + 1, scenarios, LENGTH(scenarios));
    print_ledger();
    return 0;
}
