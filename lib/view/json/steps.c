#include "view/json/parts.h"

static void put_timing(struct json_writer *json, const struct step_timing *timing)
{
    if (!timing->steps) {
        json_put_null(json, "step_time");
        return;
    }
    json_begin_object(json, "step_time", JSON_FLAT);
    json_put_number(json, "steps", timing->steps);
    json_put_number(json, "median_us", timing->median_us);
    json_put_number(json, "p10_us", timing->low_us);
    json_put_number(json, "p90_us", timing->high_us);
    json_put_number(json, "longest_us", timing->longest_us);
    json_put_number(json, "longest_step", timing->longest_step);
    json_put_number(json, "warm_up_steps", timing->warm_up_steps);
    json_put_number(json, "warm_up_us", timing->warm_up_us);
    if (timing->samples_per_second > 0)
        json_put_real(json, "samples_per_second", timing->samples_per_second);
    else
        json_put_null(json, "samples_per_second");
    json_end_object(json);
}

/* A selection may have left out some of the spaces. */
static void put_evaluated_spaces(struct json_writer *json, const struct process_model *process,
                                 const struct evaluation *evaluation)
{
    json_begin_object(json, "spaces", JSON_FLAT);
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct evaluated_space *space =
            evaluated_space(evaluation, process->spaces.items[i].name);

        if (!space)
            continue;
        json_begin_object(json, space->name, JSON_FLAT);
        json_put_number(json, "begin_bytes", space->begin_bytes);
        json_put_number(json, "peak_bytes", space->peak_bytes);
        json_put_number(json, "end_bytes", space->end_bytes);
        json_end_object(json);
    }
    json_end_object(json);
}

static void put_evaluations(struct json_writer *json, const struct process_model *process)
{
    json_begin_array(json, "evaluations", JSON_LINES);
    for (size_t i = 0; i < process->stepping.evaluations.count; i++) {
        const struct evaluation *evaluation = &process->stepping.evaluations.items[i];

        json_begin_object(json, NULL, JSON_FLAT);
        json_put_number(json, "steps_before", evaluation->steps_before);
        json_put_number(json, "begin_us", evaluation->begin_us);
        json_put_number(json, "duration_us", evaluation->end_us - evaluation->begin_us);
        json_put_flag(json, "unfinished", evaluation->unfinished);
        put_evaluated_spaces(json, process, evaluation);
        json_end_object(json);
    }
    json_end_array(json);
}

void put_stepping(struct json_writer *json, const struct process_model *process)
{
    static const char *const sources[] = {
        [STEPS_NONE] = "none",           [STEPS_API] = "api",           [STEPS_NAMED] = "named",
        [STEPS_OPTIMIZER] = "optimizer", [STEPS_DETECTED] = "detected",
    };

    json_put_text(json, "step_source", sources[process->stepping.source]);
    put_timing(json, &process->stepping.timing);
    put_evaluations(json, process);
}

void put_roles(struct json_writer *json, const struct space_model *space)
{
    if (!space->roles.known)
        return;
    json_begin_object(json, "roles", JSON_FLAT);
    for (enum role role = 0; role < ROLE_COUNT; role++)
        json_put_number(json, role_name(role), space->roles.bytes[role]);
    json_end_object(json);
}
