#include "view/json/parts.h"

/* NULL is null. */
static void put_breakdown(struct json_writer *json, const char *key,
                          const struct breakdown *breakdown)
{
    if (!breakdown) {
        json_put_null(json, key);
        return;
    }
    json_begin_object(json, key, JSON_FLAT);
    json_put_number(json, "time_us", breakdown->time_us);
    put_index(json, "step", breakdown->step);
    put_bytes_if_known(json, "total_bytes", breakdown->total_bytes);
    json_put_number(json, "tensor_bytes", breakdown->tensor_bytes);
    put_bytes_if_known(json, "slack_bytes", breakdown->cached_bytes);
    put_bytes_if_known(json, "other_bytes", breakdown->other_bytes);
    json_put_number(json, "unmapped_bytes", breakdown->unmapped_bytes);
    put_bytes_if_known(json, "largest_gap_bytes", breakdown->largest_gap_bytes);
    put_bytes_if_known(json, "driver_spare_bytes", breakdown->driver_spare_bytes);
    json_put_flag(json, "estimated", breakdown->has_estimates || breakdown->split_is_guessed);
    json_end_object(json);
}

static void put_device(struct json_writer *json, const struct device_model *device)
{
    json_begin_object(json, device->name, JSON_LINES);
    json_put_text(json, "gpu", device->gpu);
    put_bytes_if_known(json, "capacity_bytes", device->capacity_bytes);
    json_put_flag(json, "has_pool", device->has_pool);
    put_breakdown(json, "at_peak", device->peak_bytes ? &device->at_peak : NULL);
    put_breakdown(json, "at_pool_peak",
                  device->at_pool_peak.tensor_bytes ? &device->at_pool_peak : NULL);
    json_put_flag(json, "peak_is_gone", device->peak_is_gone);
    json_put_flag(json, "pool_peak_is_gone", device->pool_peak_is_gone);
    json_end_object(json);
}

void put_devices(struct json_writer *json, const struct process_model *process)
{
    json_begin_object(json, "devices", JSON_LINES);
    for (size_t i = 0; i < process->devices.count; i++)
        put_device(json, &process->devices.items[i]);
    json_end_object(json);
}

void put_shortage(struct json_writer *json, const struct process_model *process,
                  const struct failure *failure)
{
    static const char *const outcomes[] = {
        [OUTCOME_FAILED] = "refused",
        [OUTCOME_RECOVERED] = "recovered",
        [OUTCOME_PASSED_ON] = "passed_on",
        [OUTCOME_REPEATED] = "repeated",
    };
    static const char *const causes[] = {
        [CAUSE_NONE] = NULL,
        [CAUSE_FULL_DEVICE] = "full_device",
        [CAUSE_HELD_ELSEWHERE] = "held_elsewhere",
        [CAUSE_FRAGMENTATION] = "fragmentation",
        [CAUSE_KEPT_BY_POOL] = "kept_by_pool",
        [CAUSE_FULL_POOL] = "full_pool",
        [CAUSE_UNKNOWN] = "unknown",
    };
    const struct shortage *shortage = &failure->shortage;

    json_put_text(json, "outcome", outcomes[failure->outcome]);
    json_put_text(json, "cause", causes[failure->cause]);
    if (failure->cause == CAUSE_NONE)
        return;
    json_put_text(json, "device", device_of(process, shortage->ordinal)->name);
    put_bytes_if_known(json, "asked_bytes", shortage->asked_bytes);
    put_bytes_if_known(json, "capacity_bytes", shortage->capacity_bytes);
    put_bytes_if_known(json, "free_bytes", shortage->free_bytes);
    put_bytes_if_known(json, "elsewhere_bytes", shortage->elsewhere_bytes);
    put_breakdown(json, "layers", &shortage->breakdown);
}
