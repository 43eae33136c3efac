/* timing: steps that keep a stream busy, with CUDA events of the program's own on both sides of
 * each step's begin and end. An event that memtrace records at a boundary lies between those two.
 * So for each step it prints the least and the most that these can be, in microseconds: its
 * duration on the GPU, and the GPU's lag behind the host at its begin. */
#include <time.h>

#include "check.h"
#include "memtrace.h"

#define OK(call) CHECK((call) == CUDA_SUCCESS)
#define MIB ((size_t)1 << 20)
#define BUSY_SIZE (512 * MIB)
#define STEPS 8
#define ROUNDS_PER_STEP 20

/* Something that happened between two readings of the host's clock, and between two events. */
struct moment {
    double host_before, host_after;
    CUevent before, after;
};

static CUstream stream;

static double now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double elapsed_us(CUevent start, CUevent end)
{
    float milliseconds;

    OK(cuEventElapsedTime(&milliseconds, start, end));
    return (double)milliseconds * 1e3;
}

static struct moment observe(void (*action)(void))
{
    struct moment moment;

    OK(cuEventCreate(&moment.before, CU_EVENT_DEFAULT));
    OK(cuEventCreate(&moment.after, CU_EVENT_DEFAULT));
    moment.host_before = now_us();
    OK(cuEventRecord(moment.before, stream));
    action();
    OK(cuEventRecord(moment.after, stream));
    moment.host_after = now_us();
    return moment;
}

static void begin_step(void)
{
    memtrace_step_begin(NULL);
}

static void end_step(void)
{
    memtrace_step_end();
}

/* Sets the two readings between which the GPU reached the event that it returns. */
static CUevent tie_clocks(double *earliest, double *latest)
{
    CUstream idle;
    CUevent origin;

    OK(cuStreamCreate(&idle, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&origin, CU_EVENT_DEFAULT));
    /* The first event of a stream can be slow. */
    for (int turn = 0; turn < 2; turn++) {
        *earliest = now_us();
        OK(cuEventRecord(origin, idle));
        OK(cuEventSynchronize(origin));
        *latest = now_us();
    }
    return origin;
}

static void work(CUdeviceptr memory, int rounds)
{
    CUdeviceptr scratch;

    OK(cuMemAllocAsync(&scratch, 4 * MIB, stream));
    for (int round = 0; round < rounds; round++)
        OK(cuMemsetD8Async(memory, round, BUSY_SIZE, stream));
    OK(cuMemFreeAsync(scratch, stream));
}

int main(void)
{
    struct moment begins[STEPS], ends[STEPS];
    double earliest, latest;
    CUcontext context;
    CUdeviceptr memory;

    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    OK(cuMemAlloc_v2(&memory, BUSY_SIZE));

    /* This also shows memtrace which stream the boundaries belong to. */
    work(memory, 1);
    CUevent origin = tie_clocks(&earliest, &latest);
    for (int step = 0; step < STEPS; step++) {
        begins[step] = observe(begin_step);
        work(memory, ROUNDS_PER_STEP * (step + 1));
        ends[step] = observe(end_step);
    }
    OK(cuStreamSynchronize(stream));

    for (int step = 0; step < STEPS; step++) {
        struct moment begin = begins[step], end = ends[step];

        printf("{\"duration_us\": [%.0f, %.0f], \"lag_us\": [%.0f, %.0f]}\n",
               elapsed_us(begin.after, end.before), elapsed_us(begin.before, end.after),
               earliest + elapsed_us(origin, begin.before) - begin.host_after,
               latest + elapsed_us(origin, begin.after) - begin.host_before);
    }
    return 0;
}
