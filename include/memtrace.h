/* memtrace: mark your training steps, name parts of them, and report your own allocators. A program
 * can be traced without any of these calls.
 *
 * Link with -lmemtrace, and the program is traced without LD_PRELOAD. Or compile with
 * -DMEMTRACE_OPTIONAL and link to nothing: the calls then do nothing unless the library is
 * preloaded.
 *
 * Every call is thread-safe, leaves errno unchanged and cannot fail. Strings are copied, up to
 * 1,024 bytes.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef MEMTRACE_H
#define MEMTRACE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef MEMTRACE_OPTIONAL

/* Begins a step, which covers all threads, and ends the step before it. `kind` is the name that
 * reports give it, such as "eval"; NULL means "train". */
void memtrace_step_begin(const char *kind);

/* Ends the step early. Without it, a step lasts until the next begins. */
void memtrace_step_end(void);

/* Opens and closes a named part of this thread's work, such as "forward". Ranges may nest.
 * `memtrace report --by range` shows the memory of each. */
void memtrace_range_push(const char *name);
void memtrace_range_pop(void);

/* Tells memtrace about memory that your own allocator hands out. Reports show it as "pool:NAME".
 * Call the first after your allocator has handed out `block`, and the second before it takes it
 * back. A NULL block is reported as a failed allocation. */
void memtrace_pool_alloc(const char *pool, const void *block, size_t size);
void memtrace_pool_free(const char *pool, const void *block);

/* Returns 1 while this process is being recorded, else 0. */
int memtrace_is_recording(void);

#else

/* Gets the address of a function that may be absent, or NULL. In position-dependent code the linker
 * would fix a plain weak reference at NULL, and preloading the library could not change that. So
 * the address is read from the GOT. */
#if defined(__x86_64__)
#define MEMTRACE_FIND_(pointer, name)                                                              \
    __asm__(".weak " #name "\n\t{movq " #name "@GOTPCREL(%%rip), %0"                               \
            "|mov %0, QWORD PTR " #name "@GOTPCREL[rip]}"                                          \
            : "=r"(pointer))
#elif defined(__aarch64__)
#define MEMTRACE_FIND_(pointer, name)                                                              \
    __asm__(".weak " #name "\n\tadrp %0, :got:" #name "\n\tldr %0, [%0, :got_lo12:" #name "]"      \
            : "=r"(pointer))
#else
#error "memtrace supports x86-64 and AArch64"
#endif

/* The wrappers below are renamed, so that their symbols do not clash with the library's. */
#define memtrace_step_begin memtrace_optional_step_begin
#define memtrace_step_end memtrace_optional_step_end
#define memtrace_range_push memtrace_optional_range_push
#define memtrace_range_pop memtrace_optional_range_pop
#define memtrace_pool_alloc memtrace_optional_pool_alloc
#define memtrace_pool_free memtrace_optional_pool_free
#define memtrace_is_recording memtrace_optional_is_recording

static inline void memtrace_step_begin(const char *kind)
{
    void (*call)(const char *);
    MEMTRACE_FIND_(call, memtrace_step_begin);
    if (call)
        call(kind);
}

static inline void memtrace_step_end(void)
{
    void (*call)(void);
    MEMTRACE_FIND_(call, memtrace_step_end);
    if (call)
        call();
}

static inline void memtrace_range_push(const char *name)
{
    void (*call)(const char *);
    MEMTRACE_FIND_(call, memtrace_range_push);
    if (call)
        call(name);
}

static inline void memtrace_range_pop(void)
{
    void (*call)(void);
    MEMTRACE_FIND_(call, memtrace_range_pop);
    if (call)
        call();
}

static inline void memtrace_pool_alloc(const char *pool, const void *block, size_t size)
{
    void (*call)(const char *, const void *, size_t);
    MEMTRACE_FIND_(call, memtrace_pool_alloc);
    if (call)
        call(pool, block, size);
}

static inline void memtrace_pool_free(const char *pool, const void *block)
{
    void (*call)(const char *, const void *);
    MEMTRACE_FIND_(call, memtrace_pool_free);
    if (call)
        call(pool, block);
}

static inline int memtrace_is_recording(void)
{
    int (*call)(void);
    MEMTRACE_FIND_(call, memtrace_is_recording);
    return call ? call() : 0;
}

#undef MEMTRACE_FIND_

#endif

#ifdef __cplusplus
}
#endif

#endif
