/* Workers that each hold 100 MiB until their parent kills them.
 *
 * Usage: killed_workers in-turn|together
 *
 * In turn, three run one after another. Together, the parent takes 100 MiB too, just before it
 * kills its one worker. It first waits for a line on stdin, and ends by SIGKILL. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELD (100 << 20)

static void *volatile held;

static pid_t start_worker(void)
{
    int ready[2];
    char byte;
    pid_t worker = pipe(ready) == 0 ? fork() : -1;

    if (worker == 0) {
        held = malloc(HELD);
        close(ready[1]);
        pause();
    }
    close(ready[1]);
    if (worker < 0 || read(ready[0], &byte, 1) != 0)
        abort();
    return worker;
}

static void kill_worker(pid_t worker, int way)
{
    siginfo_t info;
    int status;

    kill(worker, SIGTERM);
    if (way == 0)
        waitpid(worker, &status, 0);
    else if (way == 1)
        waitid(P_PID, (id_t)worker, &info, WEXITED);
    else
        wait(NULL);
}

int main(int argc, char **argv)
{
    char byte;

    if (argc != 2 || read(STDIN_FILENO, &byte, 1) != 1)
        return 2;
    if (strcmp(argv[1], "in-turn") == 0) {
        for (int way = 0; way < 3; way++)
            kill_worker(start_worker(), way);
        held = malloc(HELD);
    } else {
        pid_t worker = start_worker();
        held = malloc(HELD);
        kill_worker(worker, 0);
    }
    return raise(SIGKILL);
}
