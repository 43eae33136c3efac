#include "scripted_job.h"

#include <stdlib.h>

#include "run/observers.h"
#include "view/terminal/summary/summary.h"

static void send(struct scripted_job *job, struct event event)
{
    event.time_us = job->now_us;
    event.process = event.kind == EVENT_GAP ? NULL : job->current;
    event.thread = job->thread;
    event.gpu_mark = job->mark;
    job->mark = 0;
    if (job->unseen)
        return;
    job_stepped(job)->replayed = job->current;
    numbering_copy_marks(job_stepped(job));
    analysis_event(job->analysis, &event, job_stepped(job));
    if (job->clock)
        gpu_clock_event(job->clock, &event, job_stepped(job));
}

static uint16_t space_index(struct scripted_job *job, const char *name)
{
    struct process *ledger = &job->current->ledger;

    for (size_t i = 0; i < ledger->spaces.count; i++) {
        if (strcmp(ledger->spaces.items[i].name, name) == 0)
            return (uint16_t)i;
    }
    return process_add_space(&job->outcome.job, ledger, name);
}

struct scripted_job *job_start_for(struct request request)
{
    struct scripted_job *job = must_calloc(1, sizeof(*job));

    job->request = request;
    job->analysis = analysis_begin(&job->request, standard_observers);
    job->clock = request.gpu_clock ? gpu_clock_begin(&request, standard_observers) : NULL;
    job->outcome.complete = true;
    job_spawn(job, 100, "first");
    return job;
}

struct scripted_job *job_start(struct scope scope)
{
    return job_start_for((struct request){.scope = scope});
}

struct scripted_job *job_start_on_gpu_clock(struct scope scope)
{
    return job_start_for((struct request){.scope = scope, .gpu_clock = true});
}

void job_spawn(struct scripted_job *job, uint32_t pid, const char *program)
{
    job->current = &job->processes[job->process_count++];
    *job->current = (struct replayed_process){
        .ledger = {.number = (uint32_t)job->process_count,
                   .pid = pid,
                   .rank = NO_RANK,
                   .start_us = job->now_us,
                   .host = must_strdup("node")},
        .blocks_known = true,
    };
    ARRAY_PUSH(job->current->ledger.command, must_strdup(program));
    space_index(job, "host");
    send(job, (struct event){.kind = EVENT_PROCESS_BEGIN});
}

void job_end_process(struct scripted_job *job, enum process_end end)
{
    struct replayed_process *process = job->current;

    process->ledger.status = (struct process_status){.end = end, .end_us = job->now_us};
    if (job->unseen) {
        live_clear(&process->blocks);
        process->blocks_known = job->unseen = false;
    }
    send(job, (struct event){.kind = EVENT_PROCESS_END});
    ledger_detach(&job->outcome.job, &process->ledger);
    process_clear(&process->ledger);
    live_clear(&process->blocks);
}

struct model *job_finish(struct scripted_job *job)
{
    for (size_t i = 0; i < job->process_count; i++) {
        job->current = &job->processes[i];
        if (job_stepped(job)->user)
            job_end_process(job, END_EXIT);
    }
    struct model *model = analysis_end(job->analysis, &job->outcome);
    if (job->clock)
        gpu_clock_end(job->clock, model);
    warnings_clear(&job->outcome.warnings);
    job_clear(&job->outcome.job);
    free(job);
    return model;
}

static struct block enter(struct scripted_job *job, struct block block)
{
    ledger_make(&job->outcome.job, &job->current->ledger, &block, job->now_us);
    *live_add(&job->current->blocks, block.id) = block;
    return block;
}

static struct block take(struct scripted_job *job, uint64_t id)
{
    struct block *entry = live_find(&job->current->blocks, id), block = *entry;

    live_remove(&job->current->blocks, entry);
    ledger_free(&job->outcome.job, &job->current->ledger, &block, job->now_us);
    return block;
}

uint64_t job_make(struct scripted_job *job, const char *space, uint64_t size)
{
    return job_make_at(job, space, 0, size, 0);
}

uint64_t job_make_at(struct scripted_job *job, const char *space, uint64_t address, uint64_t size,
                     unsigned traits)
{
    struct block made = enter(job, (struct block){.size = size,
                                                  .address = address,
                                                  .space = space_index(job, space),
                                                  .traits = (uint8_t)traits});

    send(job, (struct event){.kind = EVENT_ALLOC, .made = made});
    return made.id;
}

static struct block replace(struct scripted_job *job, uint64_t id, uint64_t size, uint8_t traits)
{
    struct block freed = take(job, id);
    struct block made =
        enter(job, (struct block){.size = size, .space = freed.space, .traits = traits});

    send(job, (struct event){.kind = EVENT_REPLACE, .freed = freed, .made = made});
    return made;
}

uint64_t job_replace(struct scripted_job *job, uint64_t id, uint64_t size)
{
    return replace(job, id, size, 0).id;
}

void job_cut(struct scripted_job *job, uint64_t id, uint64_t first_size, uint64_t second_size)
{
    struct block first = replace(job, id, first_size, BLOCK_FIRST_PIECE);

    job_make(job, job->current->ledger.spaces.items[first.space].name, second_size);
}

void job_place(struct scripted_job *job, uint64_t id, uint64_t address)
{
    struct block *block = live_find(&job->current->blocks, id);

    block->address = address;
    send(job, (struct event){.kind = EVENT_PLACE, .made = *block});
}

void job_gauge(struct scripted_job *job, const char *space, enum gauge gauge, uint64_t bytes)
{
    uint16_t index = space_index(job, space);

    space_set_gauge(&job->current->ledger.spaces.items[index], gauge, bytes);
    send(job, (struct event){.kind = EVENT_GAUGE, .made.space = index, .gauge = gauge});
}

void job_reach(struct scripted_job *job, uint64_t mark, uint64_t gpu_us)
{
    job->mark = mark;
    send(job, (struct event){.kind = EVENT_GPU_REACHED, .gpu_us = gpu_us});
}

void job_free(struct scripted_job *job, uint64_t id)
{
    send(job, (struct event){.kind = EVENT_FREE, .freed = take(job, id)});
}

void job_fail(struct scripted_job *job, const char *space, uint64_t size)
{
    uint16_t index = space_index(job, space);

    job->current->ledger.spaces.items[index].failures++;
    send(job, (struct event){.kind = EVENT_FAILURE, .made = {.size = size, .space = index}});
}

void job_begin_step(struct scripted_job *job, const char *kind)
{
    job->current->ledger.step_count++;
    job->current->ledger.in_step = true;
    send(job, (struct event){.kind = EVENT_STEP_BEGIN, .text = kind});
}

void job_end_step(struct scripted_job *job)
{
    job->current->ledger.in_step = false;
    send(job, (struct event){.kind = EVENT_STEP_END});
}

void job_resume(struct scripted_job *job)
{
    job->unseen = false;
    job->current->wrapped = job->outcome.wrapped = true;
    job->outcome.kept_from_us = job->now_us;
    send(job, (struct event){.kind = EVENT_RESUME});
}

void job_damage(struct scripted_job *job)
{
    send(job, (struct event){.kind = EVENT_GAP});
    job->unseen = job->current->damaged = true;
    job->outcome.complete = false;
}

void job_recover(struct scripted_job *job)
{
    job->unseen = false;
    send(job, (struct event){.kind = EVENT_RESUME});
}

const struct space_model *space_of(const struct model *model, const char *name)
{
    const struct process_model *process = &model->processes.items[0];

    for (size_t i = 0; i < process->spaces.count; i++) {
        if (strcmp(process->spaces.items[i].name, name) == 0)
            return &process->spaces.items[i];
    }
    abort();
}

char *summary_of(const struct model *model)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        out_of_memory();
    print_summary(out, model, "trace.zst");
    fclose(out);
    return text;
}
