/* How a process ended, and the processes that were not traced. */
#include "model/ending.h"
#include "model/resident.h"
#include "text/phrases.h"
#include "view/json/parts.h"

void put_cause_of_end(struct json_writer *json, const struct process_model *process)
{
    const struct process_status *status = &process->status;
    bool is_killed = status->end == END_KILLED;
    bool is_unexplained =
        is_killed && !status->signal && !(process->resident && process->resident->oom_killed);

    json_put_text(json, "signal", status->signal ? signal_phrase(status->signal).text : NULL);
    json_put_number_or_null(json, "signal_sender", status->sender, status->sender);
    if (is_unexplained || status->end == END_RUNNING || status->end == END_STOPPED)
        json_put_null(json, "orderly");
    else
        json_put_flag(json, "orderly", !is_casualty(process));
}

static void put_one(struct json_writer *json, const struct model *model,
                    const struct untraced_model *untraced)
{
    const struct untraced_process *process = &untraced->process;

    json_begin_object(json, NULL, JSON_FLAT);
    json_put_number_or_null(json, "pid", process->pid, process->pid);
    json_put_number(json, "ppid", process->ppid);
    json_put_text(json, "host", model->run.traces.items[untraced->trace].host);
    json_begin_array(json, "command", JSON_FLAT);
    for (size_t at = 0; at < process->command_size; at += strlen(process->command + at) + 1)
        json_put_text(json, NULL, process->command + at);
    json_end_array(json);
    put_index(json, "rank", untraced->rank);
    json_put_number(json, "start_us", process->start_us);
    json_put_number_or_null(json, "duration_us", process->flags & UNTRACED_HAS_ENDED,
                            process->end_us - process->start_us);
    json_put_number_or_null(json, "peak_rss_bytes", process->peak_bytes, process->peak_bytes);
    json_put_flag(json, "estimated", process->flags & UNTRACED_IS_ESTIMATED);
    json_end_object(json);
}

void put_untraced(struct json_writer *json, const struct model *model)
{
    const struct run_model *run = &model->run;

    json_put_number(json, "untraced_count", run->untraced_count);
    json_begin_array(json, "untraced", JSON_LINES);
    for (size_t i = 0; i < run->untraced.count; i++)
        put_one(json, model, &run->untraced.items[i]);
    json_end_array(json);
}
