#include "analysis/core/sums.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "model/space_kind.h"

static uint32_t index_in(struct sum_table *table, const char *name)
{
    uint32_t index = names_index(&table->names, name);

    if (index == table->of.count)
        ARRAY_PUSH(table->of, (struct sum){0});
    return index;
}

static void note_peak(const struct sums *sums, struct sum *sum)
{
    if (sums->is_paused)
        return;
    if (sum->live_bytes > sum->recent_bytes)
        sum->recent_bytes = sum->live_bytes;
    if (sum->live_bytes > sum->peak_bytes)
        sum->peak_bytes = sum->live_bytes;
    if (sum->holders > sum->most_holders)
        sum->most_holders = sum->holders;
}

static void move_sum(const struct sums *sums, struct sum *sum, uint64_t from, uint64_t to)
{
    sum->live_bytes += to - from;
    sum->holders += (uint32_t)(to > 0) - (uint32_t)(from > 0);
    note_peak(sums, sum);
}

static void set_level(struct sums *sums, struct summand *part, uint64_t bytes)
{
    move_sum(sums, &sums->spaces.of.items[part->space], part->live_bytes, bytes);
    if (part->gpu != NO_NAME)
        move_sum(sums, &sums->gpus.of.items[part->gpu], part->live_bytes, bytes);
    part->live_bytes = bytes;
}

static struct summand *summand_of(struct sums *sums, struct summands *process,
                                  const struct process *ledger, uint16_t index)
{
    while (process->spaces.count <= index) {
        const char *name = ledger->spaces.items[process->spaces.count].name;
        ARRAY_PUSH(process->spaces, (struct summand){0, index_in(&sums->spaces, name), NO_NAME});
    }

    struct summand *part = &process->spaces.items[index];
    const struct space *space = &ledger->spaces.items[index];
    if (part->gpu == NO_NAME && space->gpu && kind_of_space(space->name) == SPACE_DEVICE) {
        part->gpu = index_in(&sums->gpus, space->gpu);
        move_sum(sums, &sums->gpus.of.items[part->gpu], 0, part->live_bytes);
    }
    return part;
}

void sums_set(struct sums *sums, struct summands *process, const struct process *ledger,
              uint16_t space, uint64_t bytes)
{
    set_level(sums, summand_of(sums, process, ledger, space), bytes);
}

void sums_raise_peak(struct sums *sums, const char *space, uint64_t bytes)
{
    uint32_t index = index_in(&sums->spaces, space);

    raise_to(&sums->spaces.of.items[index].peak_bytes, bytes);
}

static uint64_t counted(const struct sums *sums, const struct block *block)
{
    return block->size >= sums->min_size ? block->size : 0;
}

static void change(struct sums *sums, struct summands *process, const struct event *event,
                   uint16_t space, uint64_t difference)
{
    struct summand *part = summand_of(sums, process, &event->process->ledger, space);

    set_level(sums, part, part->live_bytes + difference);
}

void sums_event(struct sums *sums, struct summands *process, const struct event *event)
{
    const struct block *made = &event->made, *freed = &event->freed;

    switch (event->kind) {
    case EVENT_ALLOC:
        change(sums, process, event, made->space, counted(sums, made));
        break;
    case EVENT_FREE:
        change(sums, process, event, freed->space, 0 - counted(sums, freed));
        break;
    case EVENT_REPLACE:
        change(sums, process, event, made->space, counted(sums, made) - counted(sums, freed));
        break;
    case EVENT_RESUME:
        sums_leave(sums, process);
        FOR_EACH_LIVE(block, &event->process->blocks)
            change(sums, process, event, block->space, counted(sums, block));
        break;
    default:
        break;
    }
}

void sums_sample(struct sums *sums, struct summands *process, const char *name, uint64_t bytes)
{
    bool was_paused = sums->is_paused;

    if (!process->is_sampled)
        process->sampled = (struct summand){0, index_in(&sums->spaces, name), NO_NAME};
    process->is_sampled = true;
    sums->is_paused = false;
    set_level(sums, &process->sampled, bytes);
    sums->is_paused = was_paused;
}

void sums_leave(struct sums *sums, struct summands *process)
{
    for (size_t i = 0; i < process->spaces.count; i++)
        set_level(sums, &process->spaces.items[i], 0);
    if (process->is_sampled)
        set_level(sums, &process->sampled, 0);
    free(process->spaces.items);
    *process = (struct summands){0};
}

void sums_pause(struct sums *sums, bool is_paused)
{
    if (sums->is_paused == is_paused)
        return;
    sums->is_paused = is_paused;
    for (size_t i = 0; i < sums->spaces.of.count; i++)
        note_peak(sums, &sums->spaces.of.items[i]);
    for (size_t i = 0; i < sums->gpus.of.count; i++)
        note_peak(sums, &sums->gpus.of.items[i]);
}

void sums_restart(struct sums *sums)
{
    for (size_t i = 0; i < sums->spaces.of.count; i++) {
        sums->spaces.of.items[i].recent_bytes = 0;
        note_peak(sums, &sums->spaces.of.items[i]);
    }
}

void sums_fill_gpu(const struct sums *sums, struct run_gpu *gpu)
{
    uint32_t index = names_find(&sums->gpus.names, gpu->uuid);

    if (index == NO_NAME)
        return;
    const struct sum *sum = &sums->gpus.of.items[index];
    if (sum->peak_bytes > gpu->peak_bytes)
        gpu->peak_bytes = sum->peak_bytes;
    if (sum->most_holders > gpu->most_users)
        gpu->most_users = sum->most_holders;
}

void sums_clear(struct sums *sums)
{
    names_clear(&sums->spaces.names);
    names_clear(&sums->gpus.names);
    free(sums->spaces.of.items);
    free(sums->gpus.of.items);
}
