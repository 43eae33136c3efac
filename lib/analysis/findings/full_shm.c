/* /dev/shm, through which DataLoader workers pass their batches, is full or nearly so. */
#include "analysis/findings/finder.h"
#include "model/ending.h"
#include "model/resident.h"

static bool has_unexplained_kill(const struct model *model)
{
    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];

        if (was_killed_unexpectedly(process) &&
            !(process->resident && process->resident->oom_killed))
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

/* A worker that dies of a full /dev/shm frees its files, so after an unexplained kill a lower level
 * counts as full. */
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
            .space = RESIDENT_SPACE,
            .what = phrase_format(
                "Shared memory in /dev/shm reached %s of the %s available. When it is full, "
                "DataLoader workers and other processes that use it die of a bus error",
                show_bytes(job->shm_peak_bytes).text, show_bytes(job->shm_size_bytes).text),
            .advice = "a larger /dev/shm (docker run --shm-size), or fewer workers and a lower "
                      "prefetch_factor",
            .figures = {{"bytes", job->shm_peak_bytes}, {"limit_bytes", job->shm_size_bytes}},
        });
}
