/* Runs a command without its output, and prints its peak resident size in KiB. A child starts from
 * its parent's peak, so the parent must be as small as this one. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct rusage usage;
    int status;

    if (argc < 2)
        return 2;
    if (fork() == 0) {
        if (freopen("/dev/null", "w", stdout))
            execv(argv[1], argv + 1);
        _exit(127);
    }
    if (wait3(&status, 0, &usage) < 0 || status != 0)
        return 1;
    printf("%ld\n", usage.ru_maxrss);
    return 0;
}
