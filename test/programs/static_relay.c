/* Linked statically, so nothing is preloaded into it. After a while it runs its arguments. */
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2)
        return 0;
    usleep(200000);
    execv(argv[1], argv + 1);
    return 127;
}
