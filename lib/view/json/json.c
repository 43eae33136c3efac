#include "view/json/json.h"

#include "text/phrases.h"
#include "view/json/parts.h"

#define SCHEMA 1

static void put_peak(struct json_writer *json, const struct space_model *space)
{
    const struct peak_model *peak = &space->peak;
    static const char *const keys[CLASS_COUNT] = {
        [CLASS_TEMPORARY] = "temporary_bytes",
        [CLASS_PERSISTENT] = "persistent_bytes",
        [CLASS_UNDECIDED] = "undecided_bytes",
    };

    json_begin_object(json, "peak", JSON_FLAT);
    json_put_number(json, "bytes", peak->bytes);
    json_put_number(json, "time_us", peak->time_us);
    put_index(json, "step", peak->step);
    for (int i = 0; i < CLASS_COUNT; i++)
        json_put_number_or_null(json, keys[i], peak->split_known, peak->class_bytes[i]);
    put_roles(json, space);
    json_end_object(json);
}

static void put_curve(struct json_writer *json, const char *key, const struct cdf *cdf)
{
    struct cdf_point points[CDF_MAX_POINTS];
    size_t count = cdf_unpack(cdf, points);

    json_begin_array(json, key, JSON_FLAT);
    for (size_t i = 0; i < count; i++) {
        json_begin_array(json, NULL, JSON_FLAT);
        json_put_number(json, NULL, points[i].size);
        json_put_number(json, NULL, points[i].blocks);
        json_end_array(json);
    }
    json_end_array(json);
}

static void put_steps(struct json_writer *json, const struct model *model,
                      const struct process_model *process, const struct space_model *space)
{
    json_begin_array(json, "steps", JSON_LINES);
    for (size_t i = 0; i < process->steps.count && !ferror_unlocked(json->out); i++) {
        const struct step *step = &process->steps.items[i];
        struct step_figures figures = space_during(space, step);

        json_begin_object(json, NULL, JSON_FLAT);
        json_put_number(json, "index", step->index);
        json_put_text(json, "kind", step_kind(model, step));
        json_put_number(json, "begin_us", step->begin_us);
        json_put_number(json, "duration_us", step->duration_us);
        if (step->cut)
            json_put_flag(json, "cut", true);
        json_put_number(json, "begin_bytes", figures.begin_bytes);
        json_put_number(json, "peak_bytes", figures.peak_bytes);
        json_put_number(json, "floor_bytes", figures.floor_bytes);
        put_tally(json, "allocations", figures.allocations);
        put_tally(json, "temporary", figures.temporary);
        put_tally(json, "persistent", figures.persistent);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_failures(struct json_writer *json, const struct process_model *process,
                         const struct space_model *space)
{
    json_put_number(json, "failure_count", space->failure_count);
    json_put_number(json, "refused_count", unrecovered_count(space));
    json_begin_array(json, "failures", JSON_LINES);
    for (size_t i = 0; i < space->failures.count; i++) {
        const struct failure *failure = &space->failures.items[i];

        json_begin_object(json, NULL, JSON_FLAT);
        json_put_number(json, "bytes", failure->bytes);
        json_put_number(json, "time_us", failure->time_us);
        put_index(json, "step", failure->step);
        json_put_number(json, "live_bytes", failure->live_bytes);
        put_shortage(json, process, failure);
        put_site(json, "site", &failure->site);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_nature(struct json_writer *json, const struct process_model *process,
                       const struct space_model *space)
{
    const struct device_model *device = device_of(process, space->device);
    const char *kind = space->kind == SPACE_ADDRESSES ? "address_space" : "memory";

    json_put_text(json, "kind", is_pool(space->kind) ? "pool" : kind);
    if (device) {
        json_put_text(json, "device", device->name);
        json_put_text(json, "gpu", device->gpu);
    }
    json_put_flag(json, "estimated", space->traits & BLOCK_ESTIMATED);
    json_put_flag(json, "has_registered", space->traits & BLOCK_REGISTERED);
}

static void put_space(struct json_writer *json, const struct model *model,
                      const struct process_model *process, const struct space_model *space)
{
    json_begin_object(json, space->name, JSON_LINES);
    put_nature(json, process, space);
    put_peak(json, space);
    put_tally(json, "allocations", space->allocations);
    put_classes(json, space->classes);
    put_tally(json, "live_at_end", space->live_at_end);
    json_begin_object(json, "cdf", JSON_LINES);
    put_curve(json, "all", &space->curves[CURVE_ALL]);
    put_curve(json, "temporary", &space->curves[CURVE_TEMPORARY]);
    put_curve(json, "persistent", &space->curves[CURVE_PERSISTENT]);
    json_end_object(json);
    put_steps(json, model, process, space);
    put_sites(json, space);
    put_failures(json, process, space);
    json_end_object(json);
}

static void put_life(struct json_writer *json, const struct process_model *process)
{
    const struct process_status *status = &process->status;

    json_put_number(json, "pid", process->pid);
    json_put_number(json, "ppid", process->ppid);
    json_put_text(json, "host", process->host);
    json_begin_array(json, "command", JSON_FLAT);
    for (size_t i = 0; i < process->command.count; i++)
        json_put_text(json, NULL, process->command.items[i]);
    json_end_array(json);
    put_index(json, "rank", process->rank);
    json_put_text(json, "end", end_name(status));
    json_put_number_or_null(json, "exit_code", status->end == END_EXIT, status->exit_code);
    put_cause_of_end(json, process);
    json_put_number(json, "start_us", process->start_us);
    json_put_number(json, "duration_us", process->end_us - process->start_us);
}

static void put_lag(struct json_writer *json, const struct lag *lag)
{
    if (!lag->marks) {
        json_put_null(json, "gpu_lag");
        return;
    }
    json_begin_object(json, "gpu_lag", JSON_FLAT);
    json_put_number(json, "marks", lag->marks);
    json_put_number(json, "answered", lag->answered);
    json_put_number_or_null(json, "median_us", lag->answered, lag->median_us);
    json_put_number_or_null(json, "largest_us", lag->answered, lag->largest_us);
    json_end_object(json);
}

void put_whole_process(struct json_writer *json, const struct model *model,
                       const struct process_model *process)
{
    json_begin_object(json, NULL, JSON_LINES);
    put_life(json, process);
    put_membership(json, model, process);
    json_put_number(json, "events", process->events);
    json_put_number(json, "lost_events", process->status.lost_events);
    json_put_number(json, "stall_us", process->status.stall_us);
    json_put_flag(json, "wrapped", process->wrapped);
    put_stepping(json, process);
    json_put_number(json, "step_count", process->step_count);
    json_put_flag(json, "classes_guessed", classes_are_guessed(process));
    put_resident(json, process);

    json_begin_object(json, "spaces", JSON_LINES);
    for (size_t i = 0; i < process->spaces.count; i++)
        put_space(json, model, process, &process->spaces.items[i]);
    json_end_object(json);
    put_devices(json, process);
    put_lag(json, &process->lag);
    put_findings(json, process);
    json_end_object(json);
}

static void put_scope(struct json_writer *json, const struct scope *scope)
{
    json_begin_object(json, "scope", JSON_FLAT);
    json_put_number(json, "min_size", scope->min_size);
    json_put_number_or_null(json, "first_step", scope->some_steps, scope->first_step);
    json_put_number_or_null(json, "end_step", scope->some_steps && scope->end_step != UINT64_MAX,
                            scope->end_step);
    json_end_object(json);
}

static void put_job(struct json_writer *json, const struct model *model)
{
    json_begin_object(json, "job", JSON_FLAT);
    json_begin_object(json, "peak_bytes", JSON_FLAT);
    for (size_t i = 0; i < model->job_peaks.count; i++)
        json_put_number(json, model->job_peaks.items[i].space, model->job_peaks.items[i].bytes);
    json_end_object(json);
    put_job_resident(json, model);
    json_put_number_or_null(json, "kept_from_us", model->wrapped, model->kept_from_us);
    json_end_object(json);
}

static void print_report(FILE *out, const struct model *model, struct json_store *store)
{
    struct json_writer writer = {.out = out}, *json = &writer;

    json_begin_object(json, NULL, JSON_LINES);
    json_put_number(json, "schema", SCHEMA);
    json_put_flag(json, "complete", model->complete);
    json_begin_array(json, "warnings", JSON_LINES);
    for (size_t i = 0; i < model->warnings.count; i++)
        json_put_text(json, NULL, model->warnings.items[i]);
    json_end_array(json);
    put_scope(json, &model->scope);
    json_put_text(json, "clock", model->on_gpu_clock ? "gpu" : "host");
    put_job(json, model);
    put_run(json, model);
    put_untraced(json, model);
    put_difference(json, model);
    json_begin_array(json, "processes", JSON_LINES);
    for (size_t i = 0; i < model->processes.count && !ferror_unlocked(out); i++) {
        if (!store || !json_store_put(store, json, model, &model->processes.items[i]))
            put_whole_process(json, model, &model->processes.items[i]);
    }
    json_end_array(json);
    json_end_object(json);
}

int print_json(FILE *out, const struct model *model, struct json_store *store)
{
    if (!store || !json_store_error(store))
        print_report(out, model, store);
    return store ? json_store_error(store) : 0;
}
