/* A file for each step's events, on the host's clock and on the GPU's. */
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/gpu_time/gpu_order.h"
#include "base/amounts.h"
#include "export/logs/folders.h"

struct logged_space {
    bool is_selected, is_device;
    struct log_folder *folder; /* NULL until its first line is written */
    struct output_file files[LOG_CLOCKS];
};

struct logged_step {
    bool is_logged; /* it is open, and in scope */
    uint32_t index, kind;
};

struct logger {
    struct logs *logs;
    const struct process_context *context;
    ARRAY(struct logged_space *) spaces;
    struct logged_step steps[LOG_CLOCKS];
    struct gpu_order order;
    struct gpu_order_process ordering;
    bool has_gpu_times;
};

static void *begin(void *shared, const struct process_context *context)
{
    struct logs *logs = shared;
    const struct process *ledger = &context->process->ledger;

    if (!selection_has_process(logs->selection, ledger->pid, ledger->rank))
        return NULL;
    struct logger *logger = must_calloc(1, sizeof(*logger));
    logger->logs = logs;
    logger->context = context;
    return logger;
}

static struct logged_space *space_at(struct logger *logger, uint16_t index)
{
    while (logger->spaces.count <= index) {
        const char *name = logger->context->process->ledger.spaces.items[logger->spaces.count].name;
        struct logged_space *space = must_calloc(1, sizeof(*space));

        space->is_selected = selection_has_space(logger->logs->selection, name);
        space->is_device = kind_of_space(name) == SPACE_DEVICE;
        ARRAY_PUSH(logger->spaces, space);
    }
    return logger->spaces.items[index];
}

static bool open_file(struct logger *logger, uint16_t index, enum log_clock clock)
{
    const struct process *ledger = &logger->context->process->ledger;
    struct logged_space *space = space_at(logger, index);
    struct logged_step step = logger->steps[clock];
    struct log_owner owner = {
        .host = ledger->host,
        .number = ledger->number,
        .pid = ledger->pid,
        .rank = ledger->rank,
        .start_us = ledger->start_us,
        .command = (const char *const *)ledger->command.items,
        .words = ledger->command.count,
    };

    if (!space->folder)
        space->folder = folder_for(logger->logs, owner, ledger->spaces.items[index].name);
    if (!log_open_step(logger->logs, &space->files[clock], space->folder,
                       logger->context->model->names.texts.items[step.kind], step.index, clock))
        return false;
    ARRAY_PUSH(space->folder->steps[clock], step.index);
    return true;
}

static void write_line(struct logger *logger, enum log_clock clock, uint64_t time_us,
                       enum event_kind kind, const struct block *block)
{
    struct output_file *file = &space_at(logger, block->space)->files[clock];
    const char *sign = kind == EVENT_FREE && block->size ? "-" : "";

    if (!logger->steps[clock].is_logged ||
        (!file->stream && !open_file(logger, block->space, clock)))
        return;
    if (clock == HOST_CLOCK)
        fprintf(file->stream, "%" PRIu64 "\t%s%" PRIu64 "\n", time_us, sign, block->size);
    else
        fprintf(file->stream, "%" PRIu64 "\t%s%.17g\n", time_us, sign, (double)block->size / MIB);
}

static void enter_step(struct logger *logger, enum log_clock clock, struct logged_step step)
{
    for (size_t i = 0; i < logger->spaces.count; i++)
        log_close(logger->logs, &logger->spaces.items[i]->files[clock]);
    logger->steps[clock] = step;
}

/* A step boundary waits for its GPU time in the same queue as allocations. It has no block, so the
 * queue entry's block carries the step's number. */
static struct block step_as_block(struct logged_step step)
{
    return (struct block){.in_step = step.is_logged, .steps_before = step.index};
}

static struct logged_step step_in(const struct held_event *held)
{
    return (struct logged_step){held->block.in_step, held->block.steps_before, held->step_kind};
}

static void queue_for_gpu(struct logger *logger, const struct event *event, enum event_kind kind,
                          struct block block)
{
    gpu_order_add(&logger->order, (struct held_event){
                                      .kind = kind,
                                      .time_us = event->time_us,
                                      .process = &logger->ordering,
                                      .block = block,
                                      .mark = event->gpu_mark,
                                      .step_kind = logger->steps[HOST_CLOCK].kind,
                                  });
}

static void follow_gpu(struct logger *logger, uint64_t now_us)
{
    for (struct held_event held; gpu_order_take(&logger->order, now_us, &held);) {
        if (held.kind != EVENT_ALLOC && held.kind != EVENT_FREE)
            enter_step(logger, GPU_CLOCK, step_in(&held));
        else if (logger->has_gpu_times)
            write_line(logger, GPU_CLOCK, held.time_us, held.kind, &held.block);
    }
}

static void log_block(struct logger *logger, const struct event *event, enum event_kind kind,
                      const struct block *block)
{
    const struct logged_space *space = space_at(logger, block->space);

    if (!space->is_selected || block->size < logger->context->now->scope->min_size)
        return;
    write_line(logger, HOST_CLOCK, event->time_us, kind, block);
    if (space->is_device)
        queue_for_gpu(logger, event, kind, *block);
}

static void log_boundary(struct logger *logger, const struct event *event)
{
    const struct moment *now = logger->context->now;
    struct logged_step step = {0};

    if (event->kind == EVENT_STEP_BEGIN && now->in_scope) {
        step = (struct logged_step){true, now->steps->step_count - 1,
                                    names_index(&logger->context->model->names, event->text)};
    }
    enter_step(logger, HOST_CLOCK, step);
    queue_for_gpu(logger, event, event->kind, step_as_block(step));
}

/* Writes all that still waits for a GPU time, and closes the open step's files. This is called
 * where events are missing, and at the process's end. */
static void close_step_files(struct logger *logger)
{
    gpu_order_stop_waiting(&logger->ordering);
    follow_gpu(logger, UINT64_MAX);
    map_clear(&logger->ordering.late_blocks);
    for (enum log_clock clock = 0; clock < LOG_CLOCKS; clock++)
        enter_step(logger, clock, (struct logged_step){0});
}

static void log_event(void *state, const struct process_context *context, const struct event *event)
{
    struct logger *logger = state;

    (void)context;
    logger->has_gpu_times |= event->gpu_mark != 0;
    if (event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        log_block(logger, event, EVENT_FREE, &event->freed);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE)
        log_block(logger, event, EVENT_ALLOC, &event->made);
    if (event->kind == EVENT_STEP_BEGIN || event->kind == EVENT_STEP_END)
        log_boundary(logger, event);
    if (event->kind == EVENT_GPU_REACHED)
        gpu_order_answer(&logger->ordering, event->gpu_mark, event->gpu_us);
    if (event->kind == EVENT_RESUME)
        close_step_files(logger);
    if (logger->order.held)
        follow_gpu(logger, event->time_us);
}

static void end(void *state, const struct process_context *context, struct process_model *process)
{
    struct logger *logger = state;

    (void)context;
    (void)process;
    close_step_files(logger);
    gpu_order_clear(&logger->order);
    for (size_t i = 0; i < logger->spaces.count; i++)
        free(logger->spaces.items[i]);
    free(logger->spaces.items);
    free(logger);
}

const struct observer event_logs_observer = {.begin = begin, .event = log_event, .end = end};
