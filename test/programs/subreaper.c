/* Runs its arguments as a subreaper, with this library preloaded: subreaper LIBRARY COMMAND... */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || setenv("LD_PRELOAD", argv[1], 1) != 0)
        return 126;
    execvp(argv[2], argv + 2);
    return 127;
}
