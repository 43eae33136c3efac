/* The JSON of the run as a whole, and of each process's place in it. */
#include "query/ranks.h"
#include "view/json/parts.h"

/* The report of one trace is the same wherever that lies. */
static void put_path(struct json_writer *json, const struct run_model *run,
                     const struct run_trace *trace)
{
    json_put_text(json, "trace", run->is_merged ? trace->path : NULL);
}

void put_membership(struct json_writer *json, const struct model *model,
                    const struct process_model *process)
{
    const struct membership *member = &process->member;
    const struct run_trace *trace = &model->run.traces.items[member->trace];

    json_put_text(json, "role", member->role);
    json_put_flag(json, "is_launcher", member->is_launcher);
    json_put_flag(json, "is_worker", member->is_worker);
    put_path(json, &model->run, trace);
    json_put_number(json, "origin_us", trace->origin_us);
}

static void put_traces(struct json_writer *json, const struct run_model *run)
{
    json_begin_array(json, "traces", JSON_LINES);
    for (size_t i = 0; i < run->traces.count; i++) {
        const struct run_trace *trace = &run->traces.items[i];

        json_begin_object(json, NULL, JSON_FLAT);
        put_path(json, run, trace);
        json_put_text(json, "host", trace->host);
        json_put_number(json, "start_unix_us", trace->start_unix_us);
        json_put_flag(json, "complete", trace->complete);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_nodes(struct json_writer *json, const struct run_model *run)
{
    json_begin_array(json, "nodes", JSON_LINES);
    for (size_t i = 0; i < run->nodes.count; i++) {
        const struct run_node *node = &run->nodes.items[i];
        uint64_t pss = node_peak(node, PSS_LEVEL);

        json_begin_object(json, NULL, JSON_FLAT);
        json_put_text(json, "host", node->host);
        json_begin_object(json, "peak_bytes", JSON_FLAT);
        for (size_t j = 0; j < node->peaks.count; j++) {
            if (strcmp(node->peaks.items[j].space, PSS_LEVEL) != 0)
                json_put_number(json, node->peaks.items[j].space, node->peaks.items[j].bytes);
        }
        json_end_object(json);
        json_put_number_or_null(json, "peak_pss_bytes", pss > 0, pss);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_gpu(struct json_writer *json, const struct run_gpu *gpu)
{
    json_begin_object(json, NULL, JSON_LINES);
    json_put_text(json, "gpu", gpu->uuid);
    json_put_text(json, "host", gpu->host);
    put_bytes_if_known(json, "capacity_bytes", gpu->capacity_bytes);
    json_put_number(json, "peak_bytes", gpu->peak_bytes);
    json_begin_array(json, "users", JSON_LINES);
    for (size_t i = 0; i < gpu->users.count; i++) {
        const struct gpu_user *user = &gpu->users.items[i];

        json_begin_object(json, NULL, JSON_FLAT);
        json_put_number(json, "pid", user->pid);
        put_index(json, "rank", user->rank);
        json_put_text(json, "device", phrase_format("cuda:%u", user->ordinal).text);
        json_put_number(json, "peak_bytes", user->peak_bytes);
        json_put_flag(json, "is_guest", user->is_guest);
        put_site(json, "site", &user->first_site);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_fullest_rank(struct json_writer *json, const struct model *model)
{
    struct ranks ranks = compare_ranks(model);

    if (ranks.fuller_count) {
        json_begin_object(json, "fullest_rank", JSON_FLAT);
        json_put_number(json, "rank", (uint64_t)ranks.fullest->main->rank);
        json_put_text(json, "space", ranks.fullest->space->name);
        json_put_number(json, "peak_bytes", ranks.fullest->bytes);
        json_put_number(json, "median_bytes", ranks.median_bytes);
        json_end_object(json);
    } else {
        json_put_null(json, "fullest_rank");
    }
    ranks_clear(&ranks);
}

void put_run(struct json_writer *json, const struct model *model)
{
    static const char *const bases[] = {
        [BASIS_ONE_INSTANT] = "instant",
        [BASIS_BY_STEP] = "step",
        [BASIS_NODE_PEAKS] = "node_peaks",
    };
    const struct run_model *run = &model->run;

    json_begin_object(json, "run", JSON_LINES);
    json_put_text(json, "id", run->id);
    json_put_number_or_null(json, "world_size", run->world_size > 0, run->world_size);
    json_begin_array(json, "ranks", JSON_FLAT);
    for (size_t i = 0; i < run->ranks.count; i++)
        json_put_number(json, NULL, run->ranks.items[i]);
    json_end_array(json);
    json_put_text(json, "peak_basis", bases[run->basis]);
    put_fullest_rank(json, model);
    put_traces(json, run);
    put_nodes(json, run);
    json_begin_array(json, "gpus", JSON_LINES);
    for (size_t i = 0; i < run->gpus.count; i++)
        put_gpu(json, &run->gpus.items[i]);
    json_end_array(json);
    json_end_object(json);
}
