#include <inttypes.h>

#include "base/phrase.h"
#include "model/resident.h"
#include "view/json/parts.h"

static void put_split(struct json_writer *json, const char *key, const char *total,
                      const struct resident_split *split)
{
    if (!split->total_bytes) {
        json_put_null(json, key);
        return;
    }
    json_begin_object(json, key, JSON_FLAT);
    json_put_number(json, "time_us", split->time_us);
    put_index(json, "step", split->step);
    json_put_number(json, total, split->total_bytes);
    json_put_number(json, "anonymous_bytes", split->anonymous_bytes);
    json_put_number(json, "file_bytes", split->file_bytes);
    json_put_number(json, "shared_bytes", split->shared_bytes);
    json_put_number(json, "block_bytes", split->block_bytes);
    json_put_number(json, "tensor_bytes", split->tensor_bytes);
    json_put_number(json, "pinned_bytes", split->pinned_bytes);
    json_put_number(json, "mapping_bytes", split->mapping_bytes);
    json_put_number(json, "kept_bytes", split->kept_bytes);
    json_put_number(json, "copied_bytes", split->copied_bytes);
    json_put_number(json, "inherited_bytes", split->inherited_bytes);
    json_put_number(json, "other_bytes", split->other_bytes);
    json_put_number(json, "unknown_bytes", split->unknown_bytes);
    json_put_number(json, "untraced_bytes", split->untraced_bytes);
    json_put_number(json, "host_bytes", split->host_bytes);
    json_put_number(json, "swap_bytes", split->swap_bytes);
    json_end_object(json);
}

static struct phrase name_of(const struct resident_device *device)
{
    return phrase_format("cuda:%" PRIu32, device->ordinal);
}

static void put_resident_devices(struct json_writer *json, const struct resident_model *resident)
{
    json_begin_object(json, "peak_device_bytes", JSON_FLAT);
    for (size_t i = 0; i < resident->device_count; i++)
        put_bytes_if_known(json, name_of(&resident->devices[i]).text,
                           resident->devices[i].peak_bytes);
    json_end_object(json);
    json_begin_object(json, "devices", JSON_FLAT);
    for (size_t i = 0; i < resident->device_count; i++) {
        const struct resident_device *device = &resident->devices[i];

        json_begin_object(json, name_of(device).text, JSON_FLAT);
        put_bytes_if_known(json, "total_bytes", device->total_bytes);
        put_bytes_if_known(json, "block_bytes", device->block_bytes);
        put_bytes_if_known(json, "context_bytes", device->context_bytes);
        put_bytes_if_known(json, "card_peak_bytes", device->gpu_peak_bytes);
        json_end_object(json);
    }
    json_end_object(json);
}

void put_resident(struct json_writer *json, const struct process_model *process)
{
    const struct resident_model *resident = process->resident;

    json_begin_object(json, "resident", resident ? JSON_LINES : JSON_FLAT);
    put_bytes_if_known(json, "peak_rss_bytes", resident ? resident->peak_rss_bytes : UNKNOWN_BYTES);
    put_bytes_if_known(json, "peak_pss_bytes", resident ? resident->peak_pss_bytes : UNKNOWN_BYTES);
    if (resident) {
        put_bytes_if_known(json, "work_peak_rss_bytes", resident->work_rss_bytes);
        put_resident_devices(json, resident);
        json_put_number_or_null(json, "peak_copied_bytes",
                                !resident->lacks_pss || !resident->inherited_bytes,
                                resident->copied_bytes);
        json_put_flag(json, "oom_killed", resident->oom_killed);
        put_split(json, "highest", "rss_bytes", &resident->highest);
        put_split(json, "last", "rss_bytes", &resident->last);
    } else {
        json_put_null(json, "peak_device_bytes");
    }
    json_end_object(json);
}

void put_job_resident(struct json_writer *json, const struct model *model)
{
    const struct job_resident_model *job = model->resident;

    put_bytes_if_known(json, "peak_pss_bytes", job_peak_pss(model));
    if (!job) {
        json_put_null(json, "resident");
        return;
    }
    json_begin_object(json, "resident", JSON_LINES);
    put_split(json, "highest", "pss_bytes", &job->highest);
    put_bytes_if_known(json, "work_peak_pss_bytes", job->work_pss_bytes);
    put_bytes_if_known(json, "pss_bound_bytes", job->pss_bound_bytes);
    put_bytes_if_known(json, "machine_bytes", job->machine_bytes);
    put_bytes_if_known(json, "cgroup_limit_bytes", job->cgroup_limit_bytes);
    put_bytes_if_known(json, "cgroup_kill_limit_bytes", job->cgroup_kill_limit_bytes);
    put_bytes_if_known(json, "cgroup_peak_bytes", job->cgroup_peak_bytes);
    put_bytes_if_known(json, "headroom_bytes", job->headroom_bytes);
    put_bytes_if_known(json, "oom_kills", job->oom_kills);
    put_bytes_if_known(json, "shm_size_bytes", job->shm_size_bytes);
    put_bytes_if_known(json, "shm_start_bytes", job->shm_start_bytes);
    put_bytes_if_known(json, "shm_peak_bytes", job->shm_peak_bytes);
    json_end_object(json);
}
