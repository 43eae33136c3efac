#include "scripted_job.h"

#include <stdlib.h>

static void send(struct scripted_job *job, struct event event)
{
    event.time_us = job->now_us;
    event.process = job->current;
    if (!job->unseen)
        analysis_event(job->analysis, &event);
}

static uint16_t space_named(struct scripted_job *job, const char *name)
{
    struct process *ledger = &job->current->ledger;

    for (size_t i = 0; i < ledger->spaces.count; i++) {
        if (strcmp(ledger->spaces.items[i].name, name) == 0)
            return (uint16_t)i;
    }
    return process_add_space(&job->outcome.job, ledger, name);
}

struct scripted_job *job_start(struct scope scope)
{
    struct scripted_job *job = must_calloc(1, sizeof(*job));

    job->analysis = analysis_begin(&scope);
    job->outcome.complete = true;
    job_spawn(job, 100, "first");
    return job;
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
    space_named(job, "host");
    send(job, (struct event){.kind = EVENT_PROCESS_BEGIN});
}

void job_end_process(struct scripted_job *job, enum process_end end)
{
    struct replayed_process *process = job->current;

    process->ledger.status = (struct process_status){.end = end, .end_us = job->now_us};
    if (job->unseen) {
        map_clear(&process->blocks);
        process->blocks_known = job->unseen = false;
    }
    send(job, (struct event){.kind = EVENT_PROCESS_END});
    ledger_detach(&job->outcome.job, &process->ledger);
    process_clear(&process->ledger);
    map_clear(&process->blocks);
}

struct model *job_finish(struct scripted_job *job)
{
    for (size_t i = 0; i < job->process_count; i++) {
        job->current = &job->processes[i];
        if (job->current->user)
            job_end_process(job, END_EXIT);
    }
    struct model *model = analysis_end(job->analysis, &job->outcome);
    free(job->outcome.warnings.items);
    job_clear(&job->outcome.job);
    free(job);
    return model;
}

static struct block enter(struct scripted_job *job, uint16_t space, uint64_t size)
{
    struct block block = {.size = size, .space = space};

    ledger_make(&job->outcome.job, &job->current->ledger, &block, job->now_us);
    *MAP_INSERT(struct block, &job->current->blocks, block.id) = block;
    return block;
}

static struct block take(struct scripted_job *job, uint64_t id)
{
    struct block *entry = MAP_INSERT(struct block, &job->current->blocks, id), block = *entry;

    MAP_REMOVE(&job->current->blocks, entry);
    ledger_free(&job->outcome.job, &job->current->ledger, &block, job->now_us);
    return block;
}

uint64_t job_make(struct scripted_job *job, const char *space, uint64_t size)
{
    struct block made = enter(job, space_named(job, space), size);

    send(job, (struct event){.kind = EVENT_ALLOC, .made = made});
    return made.id;
}

uint64_t job_replace(struct scripted_job *job, uint64_t id, uint64_t size)
{
    struct block freed = take(job, id), made = enter(job, freed.space, size);

    send(job, (struct event){.kind = EVENT_REPLACE, .freed = freed, .made = made});
    return made.id;
}

void job_free(struct scripted_job *job, uint64_t id)
{
    send(job, (struct event){.kind = EVENT_FREE, .freed = take(job, id)});
}

void job_fail(struct scripted_job *job, const char *space, uint64_t size)
{
    uint16_t index = space_named(job, space);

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
