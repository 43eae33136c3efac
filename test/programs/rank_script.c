/* One rank of a job. It does what its arguments say, and uses no stdio.
 *
 *   keep SIZE      makes a block
 *   drop -         frees the newest one
 *   step MS        begins a step, and sleeps so long
 *   post FILE      adds one to the count that all ranks share, which is that file's size
 *   await COUNT    waits until the count of the last `post`, or else of ./count, has reached this
 *   if NAME=VALUE  skips the next pair unless the environment has this entry
 *   card ORDINAL   makes a device of the stand-in GPU current
 *   own SIZE, load SIZE    make a block on it, each from a line of its own
 *   spawn ENTRY    runs `true` with this entry added to the environment */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <memtrace.h>

static void *blocks[256];
static size_t block_count;
static const char *count_file = "count";

static void post(const char *path)
{
    int fd = open(count_file = path, O_WRONLY | O_APPEND | O_CREAT, 0600);

    if (write(fd, "+", 1) != 1)
        abort();
    close(fd);
}

static void await(size_t count)
{
    for (struct stat status; stat(count_file, &status) != 0 || (size_t)status.st_size < count;)
        usleep(1000);
}

static bool has_entry(const char *entry)
{
    for (char **at = environ; *at; at++) {
        if (strcmp(*at, entry) == 0)
            return true;
    }
    return false;
}

static void *driver_function(const char *name)
{
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);

    if (!function)
        abort();
    return function;
}

typedef int device_alloc(unsigned long long *address, size_t size);
static unsigned long long address;

__attribute__((noinline)) static void make_own_tensors(size_t size)
{
    if (((device_alloc *)driver_function("cuMemAlloc_v2"))(&address, size))
        abort();
}

__attribute__((noinline)) static void load_checkpoint(size_t size)
{
    if (((device_alloc *)driver_function("cuMemAlloc_v2"))(&address, size)) /* the checkpoint */
        exit(1);
}

static void spawn(char *entry)
{
    if (fork() == 0) {
        putenv(entry);
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    wait(NULL);
}

static void obey(const char *verb, char *word)
{
    size_t number = strtoull(word, NULL, 10);

    if (strcmp(verb, "keep") == 0) {
        blocks[block_count++] = malloc(number);
    } else if (strcmp(verb, "drop") == 0) {
        free(blocks[--block_count]);
    } else if (strcmp(verb, "step") == 0) {
        memtrace_step_begin(NULL);
        usleep(1000 * (useconds_t)number);
    } else if (strcmp(verb, "post") == 0) {
        post(word);
    } else if (strcmp(verb, "await") == 0) {
        await(number);
    } else if (strcmp(verb, "card") == 0) {
        ((int (*)(int))driver_function("standin_use_device"))((int)number);
    } else if (strcmp(verb, "own") == 0) {
        make_own_tensors(number);
    } else if (strcmp(verb, "load") == 0) {
        load_checkpoint(number);
    } else if (strcmp(verb, "spawn") == 0) {
        spawn(word);
    } else {
        abort();
    }
}

int main(int argc, char **argv)
{
    alarm(100); /* another rank may never come */
    for (int i = 1; i + 1 < argc; i += 2) {
        if (strcmp(argv[i], "if") != 0)
            obey(argv[i], argv[i + 1]);
        else if (!has_entry(argv[i + 1]))
            i += 2;
    }
    return 0;
}
