/* rank_loop BLOCKS STEPS RANKS FILE: one rank of a small job. It keeps so many blocks, and runs
 * steps that each make and free a hundred more. At its peak it waits for the other ranks of its
 * node, which count themselves in the file, so the node's peak is known. It uses no stdio. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MEMTRACE_OPTIONAL
#define MEMTRACE_OPTIONAL
#endif
#include <memtrace.h>

#define KEPT_SIZE 64
#define TEMPORARIES 100
#define TEMPORARY_SIZE 1024

static void *volatile kept;

static void meet(const char *path, long ranks)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);

    if (write(fd, "+", 1) != 1)
        exit(1);
    for (struct stat status; fstat(fd, &status) == 0 && status.st_size < ranks;)
        usleep(10000);
    close(fd);
}

int main(int argc, char **argv)
{
    void *temporaries[TEMPORARIES];

    if (argc != 5)
        return 2;
    alarm(600); /* another rank may never come */
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        kept = malloc(KEPT_SIZE);
    for (long step = 0, steps = strtol(argv[2], NULL, 10); step < steps; step++) {
        memtrace_step_begin(NULL);
        for (int i = 0; i < TEMPORARIES; i++)
            temporaries[i] = malloc(TEMPORARY_SIZE);
        if (step == 0)
            meet(argv[4], strtol(argv[3], NULL, 10));
        for (int i = 0; i < TEMPORARIES; i++)
            free(temporaries[i]);
    }
    return 0;
}
