/* Makes seeded random calls to mmap, munmap, mremap and mprotect, a step for each, and keeps a
 * table of what every page is. After each call it prints the live bytes of private and of shared
 * memory, and those of either kind that cannot be accessed.
 *
 * Usage: mappings SEED CALLS [kill]
 *
 * It works inside one stretch of address space, so that calls overlap and cut each other. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memtrace.h>

#define PAGES 256
#define LONGEST 24

enum page {
    UNMAPPED,
    PRIVATE,
    SHARED,
    OF_FILE,
    NO_ACCESS, /* a bit beside one of the others */
};

static enum page pages[PAGES];
static char *base;
static size_t page_size;
static int file;
static unsigned seed;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static void set_pages(size_t first, size_t count, enum page kind)
{
    for (size_t i = 0; i < count; i++)
        pages[first + i] = kind;
}

/* A length that the kernel rounds up to this many pages. */
static size_t length_of(size_t count)
{
    return count * page_size - (below(2) ? 0 : below(page_size));
}

static void map(size_t first, size_t count)
{
    enum page kind = (enum page)(PRIVATE + below(3));
    int flags = MAP_FIXED | (kind == SHARED ? MAP_SHARED : MAP_PRIVATE);
    int fd = kind == OF_FILE || (kind == SHARED && below(2)) ? file : -1;
    bool is_reserved = below(3) == 0;

    if ((below(2) ? mmap : mmap64)(base + first * page_size, length_of(count),
                                   is_reserved ? PROT_NONE : PROT_READ,
                                   flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0) == MAP_FAILED)
        abort();
    set_pages(first, count, is_reserved ? kind | NO_ACCESS : kind);
}

/* A call that meets a hole fails after it has changed the pages before that, so this stops there.
 */
static void protect(size_t first, size_t count)
{
    bool is_accessible = below(2);

    for (size_t i = 0; i < count; i++) {
        if (pages[first + i] == UNMAPPED)
            count = i;
        else
            pages[first + i] =
                is_accessible ? pages[first + i] & ~NO_ACCESS : pages[first + i] | NO_ACCESS;
    }
    if (count && mprotect(base + first * page_size, length_of(count),
                          is_accessible ? PROT_READ : PROT_NONE) != 0)
        abort();
}

/* The kernel refuses many of these, and a refusal must change nothing. */
static void remap(size_t first, size_t count)
{
    size_t new_count = 1 + below(LONGEST), target = below(2) ? first : below(PAGES - LONGEST);
    enum page kind = pages[first];

    for (size_t i = 0; i < count; i++) {
        if (pages[first + i] != kind || kind == UNMAPPED)
            count = i;
    }
    /* A failed move may already have unmapped its target, so a move goes only to empty pages. */
    for (size_t i = 0; target != first && i < new_count; i++) {
        if (pages[target + i] != UNMAPPED)
            return;
    }
    if (target != first && new_count < count)
        new_count = count = 1;
    if (count && mremap(base + first * page_size, length_of(count), length_of(new_count),
                        target == first ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED,
                        base + target * page_size) != MAP_FAILED) {
        set_pages(first, count, UNMAPPED);
        set_pages(target, new_count, kind);
    }
}

static void call_once(void)
{
    size_t first = below(PAGES - LONGEST), count = 1 + below(LONGEST), choice = below(13);

    if (choice < 3) {
        map(first, count);
    } else if (choice < 6) {
        if (munmap(base + first * page_size, length_of(count)) == 0)
            set_pages(first, count, UNMAPPED);
    } else if (choice < 9) {
        remap(first, count);
    } else if (choice < 12) {
        protect(first, count);
    } else if (munmap(base + first * page_size + 1, page_size) == 0) {
        abort();
    }
}

static size_t bytes_of(enum page kind)
{
    size_t count = 0;

    for (size_t i = 0; i < PAGES; i++)
        count += pages[i] == kind;
    return count * page_size;
}

int main(int argc, char **argv)
{
    file = memfd_create("pages", 0);
    if (argc < 3 || file < 0)
        return 2;
    seed = (unsigned)strtoul(argv[1], NULL, 10);
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    /* Far from where the kernel puts mappings, so that nobody else's lands in a hole. */
    base = (char *)(UINT64_C(1) << 36);
    for (unsigned long calls = strtoul(argv[2], NULL, 10); calls; calls--) {
        memtrace_step_begin(NULL);
        call_once();
        dprintf(STDOUT_FILENO, "%zu %zu %zu\n", bytes_of(PRIVATE), bytes_of(SHARED),
                bytes_of(PRIVATE | NO_ACCESS) + bytes_of(SHARED | NO_ACCESS));
    }
    memtrace_step_begin(NULL);
    if (mmap(NULL, (size_t)1 << 62, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        abort();
    if (argc > 3)
        raise(SIGKILL);
    return 0;
}
