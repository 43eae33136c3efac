/* The state behind every event, and the inlined path that appends one. */
#pragma once

#include <sys/single_threaded.h>

#include "record/record.h"
#include "spool/writer.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define HIDDEN __attribute__((visibility("hidden")))

enum phase {
    PHASE_UNSTARTED,
    PHASE_ORPHANED, /* a forked child still has its parent's state, for a hook that is under way */
    PHASE_STARTING,
    PHASE_RECORDING,
    PHASE_LOSING, /* recording has failed, and events are only counted */
    PHASE_OFF,
};

/* The part of record/stacks/ that a forked child must not inherit. */
struct stack_roots {
    _Atomic uint32_t frames, texts;
    _Atomic uint32_t unloading; /* calls of dlclose() under way */
    struct code_table *_Atomic code;

    /* Every walk reads those, and these are written more often. */
    _Alignas(64) _Atomic uint32_t last_id, exact_blocks, sampled_frames;
    atomic_bool is_full;

    atomic_bool is_learning; /* a lock, for the rest and for adding code */
    struct module *modules;
    char *spare;
    size_t spare_size;
};

/* One process's recording. A forked child finds it wiped (record/forks.h). */
struct recorder {
    /* Nonzero while recording, and never the parent's. A thread may append while its copy is equal,
     * so this one comparison notices a start, a stop and a fork. */
    _Atomic uint32_t epoch;
    _Atomic uint32_t phase;
    bool reads_counter; /* the clock uses it, and every thread may read it */
    struct spool_clock clock;
    _Atomic uint64_t steps, iterations;
    _Atomic uint32_t spare_stacks_taken;
    atomic_bool next_image_lost; /* an exec is under way, and counted as an unrecorded process */
    _Alignas(64) _Atomic uint64_t last_stamp; /* without the counter */
    _Alignas(64) struct stack_roots stacks;
    _Alignas(64) struct spool_writer writer;
};

/* In place of `true`, in a child that a signal handler has forked amid a hook. */
#define MUTED_ACROSS_FORK 2

struct thread_state {
    uint8_t muted; /* inside a hook, or at work for memtrace */
    bool is_forking;
    uint32_t epoch;
    uint16_t used, capacity;  /* words of the chunk */
    uint32_t last_seen_ticks; /* for record/forks.c */
    size_t stackless_bytes;   /* a host block that is smaller gets no stack, and uses these up */
    struct spool_chunk *chunk;
    struct thread_buffer *thread_buffer;
};

extern HIDDEN struct recorder *recorder;
extern HIDDEN THREAD_LOCAL struct thread_state this_thread;

/* Starts recording, or finds the thread a lane or a chunk. Returns false if the event is not to be
 * recorded. It keeps errno. */
bool make_room(uint32_t words);
uint64_t unique_stamp(void);

/* For a muted thread. `fields` holds the words after the first, and a text is read only if the kind
 * has one. They return false if the record was not written. */
bool append_record(enum spool_kind kind, const uint64_t *fields, const char *text);
bool append_record_with(enum spool_kind kind, const uint64_t *fields, const char *text,
                        size_t length);

/* Room for a record, or NULL. The thread is muted from here until it has published. */
static inline uint64_t *reserve(uint32_t words)
{
    if (unlikely(this_thread.epoch !=
                     atomic_load_explicit(&recorder->epoch, memory_order_relaxed) ||
                 this_thread.used + words > this_thread.capacity) &&
        !make_room(words))
        return NULL;
    return this_thread.chunk->words + this_thread.used;
}

/* Stamps the record and hands it to the collector. With one thread there is nobody whose event the
 * reading could overtake, and the fence is half of its cost. */
static inline void publish(uint64_t *record, enum spool_kind kind, uint32_t words)
{
    uint64_t stamp;

    if (likely(recorder->reads_counter)) {
        if (!__libc_single_threaded)
            clock_fence();
        stamp = read_counter() - recorder->clock.origin;
    } else {
        stamp = unique_stamp();
    }
    record[0] = stamp << SPOOL_KIND_BITS | kind;
    this_thread.used += (uint16_t)words;
    atomic_store_explicit(&this_thread.chunk->used, this_thread.used, memory_order_release);
}

/* Returns false if the thread was muted already, and the hook must only forward. The fences keep
 * the compiler from moving a record out from between the two, where a signal handler could see it
 * half written. */
static inline bool enter_hook(void)
{
    if (unlikely(this_thread.muted))
        return false;
    this_thread.muted = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void leave_hook(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.muted = false;
}
