/* Allocates until it is killed, and keeps its own totals in a file that outlives it.
 *
 * Usage: victim LEDGER SEED THREADS CHILDREN CALLS END
 *
 * Each thread of each process has a row in the ledger, and a pool of its own. The first thread also
 * makes host blocks and marks steps. Before a call it writes down the totals as they will be after
 * it, so a kill leaves two candidates, of which the trace must equal one.
 *
 * After CALLS calls of the first thread, or once the ledger's stop flag is set, each process ends
 * by END: return, linger, _exit, abort, crash or kill, or else it waits. Its peak is in its first
 * step. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <memtrace.h>

#define MOST_THREADS 4
#define MOST_PROCESSES 3
#define SLOTS 2048
#define CALLS_PER_STEP 5000
#define FIRST_STEP_SPIKE (64 << 20)

struct totals {
    uint64_t count, bytes, live_count, live_bytes, peak_bytes;
    int64_t peak_step;
};

struct state {
    struct totals host, pool;
    uint64_t steps;
};

struct row {
    uint64_t pid;
    /* 0: states[0] holds. 1: a call is under way, and either may. 3: states[1] holds. */
    _Atomic uint64_t phase;
    struct state states[2];
};

struct ledger {
    _Atomic uint32_t stop, finished_processes;
    struct row rows[MOST_PROCESSES][MOST_THREADS];
};

struct worker {
    struct row *row;
    struct state state;
    char pool[2];
    uint64_t random;
    void *host_blocks[SLOTS];
    uint64_t host_sizes[SLOTS], pool_addresses[SLOTS], pool_sizes[SLOTS];
};

static struct ledger *ledger;
static struct worker workers[MOST_THREADS];

static uint64_t below(struct worker *worker, uint64_t limit)
{
    worker->random = worker->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (worker->random >> 20) % limit;
}

static void add(struct totals *totals, uint64_t size, uint64_t steps)
{
    totals->count++;
    totals->bytes += size;
    totals->live_count++;
    totals->live_bytes += size;
    if (totals->live_bytes > totals->peak_bytes) {
        totals->peak_bytes = totals->live_bytes;
        totals->peak_step = (int64_t)steps - 1;
    }
}

static void subtract(struct totals *totals, uint64_t size)
{
    totals->live_count--;
    totals->live_bytes -= size;
}

static void begin_call(struct worker *worker)
{
    worker->row->states[1] = worker->state;
    atomic_store_explicit(&worker->row->phase, 1, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

static void end_call(struct worker *worker)
{
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&worker->row->phase, 3, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    worker->row->states[0] = worker->state;
    atomic_store_explicit(&worker->row->phase, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

/* A size of 0 frees the slot's block, and any other makes or resizes it. */
static void call_host(struct worker *worker, size_t slot, size_t size)
{
    void **block = &worker->host_blocks[slot];

    if (*block)
        subtract(&worker->state.host, worker->host_sizes[slot]);
    if (size)
        add(&worker->state.host, size, worker->state.steps);
    worker->host_sizes[slot] = size;
    begin_call(worker);
    if (size) {
        void *made = *block ? realloc(*block, size) : malloc(size);
        if (!made)
            abort();
        *block = made;
    } else {
        free(*block);
        *block = NULL;
    }
    end_call(worker);
}

/* Random addresses and sizes do not compress, so they fill a ring quickly. */
static void call_pool(struct worker *worker, size_t slot)
{
    uint64_t *address = &worker->pool_addresses[slot], *size = &worker->pool_sizes[slot];

    if (*address) {
        subtract(&worker->state.pool, *size);
        begin_call(worker);
        memtrace_pool_free(worker->pool, (void *)*address);
        *address = 0;
    } else {
        *address = (1 + below(worker, UINT64_C(1) << 43)) * SLOTS + slot;
        *size = 1 + below(worker, UINT64_C(1) << 32);
        add(&worker->state.pool, *size, worker->state.steps);
        begin_call(worker);
        memtrace_pool_alloc(worker->pool, (void *)*address, *size);
    }
    end_call(worker);
}

/* Low slots come up often and high ones seldom, which gives lifetimes of every length. */
static size_t random_slot(struct worker *worker)
{
    return below(worker, UINT64_C(2) << below(worker, 11));
}

static void *run_other_thread(void *worker)
{
    for (;;)
        call_pool(worker, random_slot(worker));
    return NULL;
}

static void run_first_thread(struct worker *worker, uint64_t calls)
{
    for (uint64_t call = 0; call < calls && !atomic_load(&ledger->stop); call++) {
        size_t slot = random_slot(worker);

        if (call % CALLS_PER_STEP == 0) {
            worker->state.steps++;
            begin_call(worker);
            memtrace_step_begin(NULL);
            end_call(worker);
        }
        if (call == CALLS_PER_STEP / 2) {
            call_host(worker, slot, FIRST_STEP_SPIKE);
            call_host(worker, slot, 0);
        } else if (below(worker, 2)) {
            call_pool(worker, slot);
        } else {
            call_host(worker, slot, below(worker, 3) ? 1 + below(worker, 2000) : 0);
        }
    }
}

/* libc's blocks for a new thread cannot be foretold, so the threads start before the ledger does,
 * and the test takes those blocks from a run that is not killed. */
static void run_process(struct row *rows, uint64_t seed, size_t threads, uint64_t calls)
{
    for (size_t i = threads; i--;) {
        pthread_t thread;

        workers[i].row = &rows[i];
        workers[i].pool[0] = (char)('0' + i);
        workers[i].random = (seed * MOST_THREADS + i + 1) * UINT64_C(0x9E3779B97F4A7C15);
        if (i && pthread_create(&thread, NULL, run_other_thread, &workers[i]) != 0)
            abort();
    }
    rows[0].pid = (uint64_t)getpid();
    run_first_thread(&workers[0], calls);
    atomic_fetch_add(&ledger->finished_processes, 1);
}

static void end_by(const char *end)
{
    if (strcmp(end, "linger") == 0) {
        /* exit() writes this out after its last handler, and waits there for the reader. */
        static char output[1 << 20];
        setvbuf(stdout, output, _IOFBF, sizeof(output));
        printf("%*d", (int)sizeof(output) / 2, 0);
        exit(0);
    }
    if (strcmp(end, "return") == 0)
        exit(0);
    if (strcmp(end, "_exit") == 0)
        _exit(0);
    if (strcmp(end, "abort") == 0)
        abort();
    if (strcmp(end, "crash") == 0)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (strcmp(end, "kill") == 0)
        raise(SIGKILL);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    int fd = argc == 7 ? open(argv[1], O_RDWR) : -1;

    ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ledger == MAP_FAILED)
        return 2;
    prctl(PR_SET_DUMPABLE, 0); /* no core file */

    uint64_t seed = strtoull(argv[2], NULL, 10), calls = strtoull(argv[5], NULL, 10);
    size_t threads = strtoul(argv[3], NULL, 10), children = strtoul(argv[4], NULL, 10);
    size_t process = 0;
    if (threads > MOST_THREADS || children >= MOST_PROCESSES)
        return 2;
    for (size_t child = 1; child <= children && !process; child++)
        process = fork() == 0 ? child : 0;
    run_process(ledger->rows[process], seed * MOST_PROCESSES + process, threads, calls);
    while (!process && wait(NULL) > 0)
        continue;
    end_by(argv[6]);
}
