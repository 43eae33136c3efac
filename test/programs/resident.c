/* Uses real memory as its arguments say, in their order. Sizes are in MiB.
 *
 *   touch N     a block whose pages are all written     drop        frees the last such block
 *   reserve N   a block that is never written           map N       a written private mapping
 *   shatter N   small blocks, of which all but a few are freed again
 *   refill N    small blocks that stay                  trim        malloc_trim()
 *   static      writes 64 MiB of static data            share N     writes a shared mapping
 *   file N      reads a mapped file                     shm N       writes a file in /dev/shm
 *   fork N      N workers do the words up to `join`, and the parent waits for them there
 *   scribble    writes to each page of the last block   browse      reads each shared page
 *   sleep MS    kill        pause: prints a line, and waits for one on stdin
 *   confine     a seccomp filter kills it if it opens a file
 *   pin         its mappings outlive it by 300 ms, as under a slow reader of /proc/PID/smaps
 *   exit        the remaining words are done by an exit handler, after main() has returned
 *   say         prints its pid, and the kernel's VmHWM and Pss in bytes
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define PAGE 4096
#define SMALL 16384

static char static_data[64 * MIB];
static volatile char *block, *shared;
static size_t block_size, shared_size;
static int is_worker;

static volatile char *write_pages(volatile char *memory, size_t size)
{
    if (!memory || memory == MAP_FAILED)
        abort();
    for (size_t at = 0; at < size; at += PAGE)
        memory[at] = 1;
    return memory;
}

static void read_pages(const volatile char *memory, size_t size)
{
    for (size_t at = 0; at < size; at += PAGE)
        (void)memory[at];
}

static void make_small_blocks(size_t size, size_t kept_one_in)
{
    size_t count = size / SMALL;
    void **blocks = malloc(count * sizeof(*blocks));

    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(malloc(SMALL), 1, SMALL);
    for (size_t i = 0; i < count; i++) {
        if ((count - 1 - i) % kept_one_in)
            free(blocks[i]);
    }
    free(blocks);
}

static void *map_file(const char *folder, size_t size)
{
    char path[64];

    snprintf(path, sizeof(path), "%s/pages-XXXXXX", folder);

    int fd = mkstemp(path);
    if (fd < 0 || unlink(path) != 0 || ftruncate(fd, (off_t)size) != 0)
        abort();
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static unsigned long long kernel_figure(const char *path, const char *name)
{
    char text[4096] = "";
    int fd = open(path, O_RDONLY);

    if (read(fd, text, sizeof(text) - 1) <= 0 || !strstr(text, name))
        abort();
    close(fd);
    return strtoull(strstr(text, name) + strlen(name), NULL, 10) << 10;
}

static int do_with_number(const char *word, size_t number)
{
    size_t size = number * MIB;
    int prot = PROT_READ | PROT_WRITE;

    if (strcmp(word, "touch") == 0)
        block = write_pages(malloc(size), block_size = size);
    else if (strcmp(word, "reserve") == 0)
        block = malloc(block_size = size);
    else if (strcmp(word, "map") == 0)
        write_pages(mmap(NULL, size, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
    else if (strcmp(word, "share") == 0)
        shared = write_pages(mmap(NULL, size, prot, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                             shared_size = size);
    else if (strcmp(word, "shatter") == 0)
        make_small_blocks(size, 64);
    else if (strcmp(word, "refill") == 0)
        make_small_blocks(size, 1);
    else if (strcmp(word, "file") == 0)
        read_pages(map_file(".", size), size);
    else if (strcmp(word, "shm") == 0)
        write_pages(map_file("/dev/shm", size), size);
    else if (strcmp(word, "sleep") == 0)
        usleep((useconds_t)number * 1000);
    else if (strcmp(word, "fork") == 0)
        while (number-- && !(is_worker = fork() == 0))
            continue;
    else
        return 0;
    return 1;
}

static void drop_block(void)
{
    free((void *)block);
    block = NULL;
    block_size = 0;
}

static void pause_for_a_line(void)
{
    char byte;

    if (write(STDOUT_FILENO, "paused\n", 7) != 7 || read(STDIN_FILENO, &byte, 1) < 0)
        abort();
}

static void forbid_opening(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter))
        abort();
}

static int linger(void *unused)
{
    (void)unused;
    return (int)syscall(SYS_nanosleep, &(struct timespec){0, 300000000}, NULL);
}

static void pin_mappings(void)
{
    static _Alignas(16) char stack[1 << 16];

    if (clone(linger, stack + sizeof(stack), CLONE_VM, NULL) < 0)
        abort();
}

static void do_word(const char *word)
{
    if (strcmp(word, "drop") == 0)
        drop_block();
    else if (strcmp(word, "trim") == 0)
        malloc_trim(0);
    else if (strcmp(word, "static") == 0)
        write_pages(static_data, sizeof(static_data));
    else if (strcmp(word, "scribble") == 0)
        write_pages(block, block_size);
    else if (strcmp(word, "browse") == 0)
        read_pages(shared, shared_size);
    else if (strcmp(word, "confine") == 0)
        forbid_opening();
    else if (strcmp(word, "pin") == 0)
        pin_mappings();
    else if (strcmp(word, "kill") == 0)
        raise(SIGKILL);
    else if (strcmp(word, "pause") == 0)
        pause_for_a_line();
    else if (strcmp(word, "say") == 0)
        dprintf(STDOUT_FILENO, "%d %llu %llu\n", getpid(),
                kernel_figure("/proc/self/status", "VmHWM:"),
                kernel_figure("/proc/self/smaps_rollup", "\nPss:"));
    else if (strcmp(word, "join") == 0)
        _exit(0);
    else
        abort();
}

static char **remaining_words;

static void do_remaining_words(void)
{
    char **words = remaining_words;

    for (; *words && strcmp(*words, "exit") != 0; words++) {
        if (!words[1] || !do_with_number(*words, strtoul(words[1], NULL, 10))) {
            do_word(*words);
        } else if (strcmp(*words++, "fork") == 0 && !is_worker) {
            while (words[1] && strcmp(*words, "join") != 0)
                words++;
            while (wait(NULL) > 0)
                continue;
        }
    }
    remaining_words = *words ? words + 1 : NULL;
}

int main(int argc, char **argv)
{
    (void)argc;
    remaining_words = argv + 1;
    do_remaining_words();
    return remaining_words ? atexit(do_remaining_words) : 0;
}
