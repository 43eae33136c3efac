#include "analysis/findings/training_steps.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/sorting.h"

struct steps_of_kind {
    uint64_t kind_plus_1;
    size_t steps;
};

static bool has_kind(const struct model *model, const struct step *step, const char *kind)
{
    return strcmp(step_kind(model, step), kind) == 0;
}

/* Returns a step of the kind "train". Failing that, one of the commonest kind other than "eval",
 * and failing that, the first. */
static const struct step *typical_step(const struct model *model,
                                       const struct process_model *process)
{
    const struct step *best = process->steps.items;
    struct map counts = {0};
    size_t most = 0;

    for (size_t i = 0; i < process->steps.count && most != SIZE_MAX; i++) {
        const struct step *step = &process->steps.items[i];
        size_t count = ++MAP_INSERT(struct steps_of_kind, &counts, step->kind + UINT64_C(1))->steps;
        if (has_kind(model, step, "train"))
            count = SIZE_MAX;
        if (count > most && !has_kind(model, step, "eval")) {
            most = count;
            best = step;
        }
    }
    map_clear(&counts);
    return best;
}

struct training_steps training_steps_of(const struct model *model,
                                        const struct process_model *process,
                                        const struct space_model *space)
{
    const struct step *typical = typical_step(model, process);
    enum step_source source = process->step_info.source;
    bool is_renumbered = process->wrapped && source != STEPS_API && source != STEPS_OPTIMIZER;
    struct training_steps training = {
        .has_first = typical && process->steps.items[0].index == 0 && !is_renumbered,
    };

    for (size_t i = 0; typical && i < process->steps.count; i++) {
        const struct step *step = &process->steps.items[i];
        if (step->kind != typical->kind || step->cut)
            continue;
        ARRAY_PUSH(training.steps, space_during(space, step));
        training.last_is_open = process->end_step == step->index;
    }
    return training;
}

bool ended_well(const struct process_model *process)
{
    for (size_t i = 0; i < process->spaces.count; i++) {
        if (process->spaces.items[i].kind != SPACE_ADDRESSES &&
            unrecovered_count(&process->spaces.items[i]))
            return false;
    }
    return process->status.end == END_EXEC ||
           (process->status.end == END_EXIT && !process->status.exit_code);
}

size_t steps_with_own_peak(const struct training_steps *training,
                           const struct process_model *process)
{
    return training->steps.count - (training->last_is_open && ended_well(process));
}

struct quartiles quartiles_of(uint64_t *values, size_t count)
{
    size_t last = count - 1;

    sort_u64(values, count);
    return (struct quartiles){values[0], values[last / 4], values[last / 2],
                              values[last - last / 4], values[last]};
}

struct quartiles quartiles_of_peaks(const struct training_steps *training, size_t first, size_t end)
{
    uint64_t *peaks = must_calloc(end - first, sizeof(*peaks));

    for (size_t i = first; i < end; i++)
        peaks[i - first] = training->steps.items[i].peak_bytes;
    struct quartiles quartiles = quartiles_of(peaks, end - first);
    free(peaks);
    return quartiles;
}
