/* A static program, and so never traced, that does what its arguments say, in order.
 *
 *   touch MIB      takes that much real memory, and keeps it
 *   workers N      forks N children, which go on from here too, and waits for them at the end
 *   daemon ANY     goes on in an orphan with a session of its own
 *   until FILE     waits for that file
 *
 * Any other pair of words is ignored. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void touch(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        exit(1);
    memset(memory, 1, size);
}

static void become_daemon(void)
{
    if (fork())
        _exit(0);
    setsid();
    if (fork())
        _exit(0);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        size_t number = strtoul(argv[i + 1], NULL, 10);

        if (strcmp(argv[i], "touch") == 0)
            touch(number << 20);
        if (strcmp(argv[i], "daemon") == 0)
            become_daemon();
        while (strcmp(argv[i], "workers") == 0 && number-- && fork())
            continue;
        while (strcmp(argv[i], "until") == 0 && access(argv[i + 1], F_OK) != 0)
            usleep(2000);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
