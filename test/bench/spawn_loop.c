/* spawn_loop COUNT PROGRAM [ARGUMENT...]: runs the program COUNT times, one after another. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "seconds.h"

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[1], NULL, 10) : 0;

    if (count <= 0) {
        fputs("usage: spawn_loop COUNT PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }

    double start = seconds();
    for (long index = 0; index < count; index++) {
        pid_t child;
        int status;

        if (posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
            waitpid(child, &status, 0) < 0 || status != 0) {
            fprintf(stderr, "spawn_loop: %s failed\n", argv[2]);
            return 1;
        }
    }
    printf("loop_seconds=%.6f\n", seconds() - start);
    return 0;
}
