/* Real memory that makes no event: copied pages, what the allocator keeps, and a full /dev/shm. */
#include "analysis/findings/finder.h"
#include "model/ending.h"
#include "model/resident.h"

#define SPACE "resident"

/* Any Python worker copies some pages, as its collector walks the inherited objects. */
#define LEAST_COPIED (16 * MIB)
#define LEAST_COPIED_PART 4 /* of what it inherited */
#define ALWAYS_COPIED (256 * MIB)

#define LEAST_KEPT (48 * MIB)
#define LEAST_KEPT_PART 4 /* of its RSS */
#define LAST_STEPS 3

void find_copied_pages(const struct evidence *evidence)
{
    const struct resident_model *resident = evidence->process->resident;

    if (!resident || resident->copied_bytes < LEAST_COPIED ||
        (resident->copied_bytes < resident->inherited_bytes / LEAST_COPIED_PART &&
         resident->copied_bytes < ALWAYS_COPIED))
        return;
    finding_add(
        evidence->process,
        &(struct finding){
            .kind = "copied_pages",
            .space = SPACE,
            .what = phrase_format(
                "A forked worker made its own copy of %s of its parent's memory. In Python, merely "
                "reading an object that came from the parent copies it (copy-on-write)",
                show_bytes(resident->copied_bytes).text),
            .next = "keeping the dataset in one NumPy array or tensor instead of a list or dict, "
                    "or using fewer workers",
            .figures = {{"bytes", resident->copied_bytes},
                        {"inherited_bytes", resident->inherited_bytes}},
        });
}

static const struct space_model *host_of(const struct process_model *process)
{
    return process->spaces.count ? &process->spaces.items[HOST_SPACE] : NULL;
}

/* What one step frees, the next one uses again. After the last step it only looks idle. */
static uint64_t used_by_steps(const struct process_model *process, uint64_t level)
{
    uint64_t peak = 0;

    for (size_t i = process->steps.count; i && process->steps.count - i < LAST_STEPS; i--) {
        uint64_t bytes = space_during(host_of(process), &process->steps.items[i - 1]).peak_bytes;
        raise_to(&peak, bytes);
    }
    return excess_of(peak, level);
}

void find_kept_memory(const struct evidence *evidence)
{
    const struct process_model *process = evidence->process;

    if (!process->resident || !host_of(process))
        return;

    const struct resident_split *split = &process->resident->most_kept;
    /* Steps need about as much again for the gaps between their blocks. */
    uint64_t idle = excess_of(split->kept_bytes, 2 * used_by_steps(process, split->host_bytes));
    if (idle < LEAST_KEPT || idle < split->total_bytes / LEAST_KEPT_PART ||
        !scope_is_whole(&evidence->context->model->scope))
        return;
    finding_add(
        evidence->process,
        &(struct finding){
            .kind = "allocator_kept",
            .space = SPACE,
            .what = phrase_format("RAM use was %s although only %s of heap memory was in use: %s "
                                  "had been freed but not returned to the system",
                                  show_bytes(split->total_bytes).text,
                                  show_bytes(split->host_bytes).text,
                                  show_bytes(split->kept_bytes).text),
            .next = "setting MALLOC_MMAP_THRESHOLD_=65536 and MALLOC_ARENA_MAX=2, or calling "
                    "malloc_trim(0) after freeing (in Python, ctypes.CDLL(None).malloc_trim(0))",
            .figures = {{"bytes", split->kept_bytes},
                        {"rss_bytes", split->total_bytes},
                        {"host_bytes", split->host_bytes},
                        {"time_us", split->time_us}},
        });
}

static bool has_unexplained_kill(const struct model *model)
{
    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];

        if (is_casualty(process) && !(process->resident && process->resident->oom_killed))
            return true;
    }
    return false;
}

static struct process_model *largest_sharer(struct model *model)
{
    struct process_model *largest = NULL;
    uint64_t most = 0;

    for (size_t i = 0; i < model->processes.count; i++) {
        struct process_model *process = &model->processes.items[i];

        if (process->resident && process->resident->highest.shared_bytes > most) {
            most = process->resident->highest.shared_bytes;
            largest = process;
        }
    }
    return largest;
}

/* A worker that dies of it takes its files with it, so the last sample is short of the size. */
void find_full_shm(struct model *model)
{
    const struct job_resident_model *job = model->resident;
    struct process_model *process = largest_sharer(model);

    if (!job || !process || !is_known(job->shm_size_bytes))
        return;

    uint64_t left = excess_of(job->shm_size_bytes, job->shm_peak_bytes);
    uint64_t growth = excess_of(job->shm_peak_bytes, job->shm_start_bytes);
    if (left > job->shm_size_bytes / (has_unexplained_kill(model) ? 3 : 10) || growth <= left)
        return;
    finding_add(
        process,
        &(struct finding){
            .kind = "shm_full",
            .space = SPACE,
            .what = phrase_format(
                "Shared memory in /dev/shm reached %s of the %s available. When it is full, "
                "DataLoader workers and other processes that use it die of a bus error",
                show_bytes(job->shm_peak_bytes).text, show_bytes(job->shm_size_bytes).text),
            .next = "a larger /dev/shm (docker run --shm-size), or fewer workers and a lower "
                    "prefetch_factor",
            .figures = {{"bytes", job->shm_peak_bytes}, {"limit_bytes", job->shm_size_bytes}},
        });
}
