/* The least that a recorder can be. It shows which differences no preload avoids.
 *
 * It sees what malloc() returns. With LEAST_FILE it maps that file to keep the last result through
 * a kill, and with LEAST_HELPER it leaves a process behind, as far from the program as one can be.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void *libc_malloc(size_t size) __asm__("__libc_malloc");

static void *in_memory, *volatile *last_block = &in_memory;

void *malloc(size_t size)
{
    return *last_block = libc_malloc(size);
}

static void map_file(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0600);

    if (fd < 0 || ftruncate(fd, sizeof(void *)) != 0)
        abort();
    last_block = mmap(NULL, sizeof(void *), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* It ends with the pid namespace that the test has made. */
static void start_helper(void)
{
    pid_t child = fork();

    if (child == 0) {
        if (setsid() > 0 && fork() == 0)
            sleep(60);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("LEAST_FILE");

    if (path)
        map_file(path);
    if (getenv("LEAST_HELPER"))
        start_helper();
}
