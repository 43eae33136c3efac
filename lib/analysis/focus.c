#include "analysis/focus.h"

#include <stdlib.h>
#include <string.h>

#include "base/amounts.h"

#include "base/sorting.h"

/* How much of a space's peak a pool must hold to rank above it. Most of `host` is often the
 * framework's own start-up. */
#define LEAST_PART_OF_DEVICE 4
#define LEAST_PART_OF_HOST 20
#define MOST_START_UP (UINT64_C(256) << 20)

/* A helper with less than this part of the lead's memory gets no row. */
#define LEAST_PART_OF_LEAD 20

/* From the least scarce. */
enum tier {
    TIER_EMPTY,
    TIER_ADDRESSES,
    TIER_HOST,
    TIER_DEVICE,
};

static enum tier tier_of(const struct space_model *space)
{
    if (!space->peak.bytes)
        return space->kind == SPACE_HOST_MEMORY ? TIER_ADDRESSES : TIER_EMPTY;
    if (space->device != NO_DEVICE || space->kind == SPACE_MANAGED)
        return TIER_DEVICE;
    return space->kind == SPACE_ADDRESSES ? TIER_ADDRESSES : TIER_HOST;
}

static uint64_t peak_of_host(const struct process_model *process)
{
    const struct space_model *first = &process->spaces.items[HOST_SPACE];

    return strcmp(first->name, "host") == 0 ? first->peak.bytes : 0;
}

/* What `host` held before any step, as far as imports can explain it. */
static uint64_t start_up_of(const struct process_model *process)
{
    if (!process->steps.count || !peak_of_host(process))
        return 0;

    uint64_t bytes =
        space_during(&process->spaces.items[HOST_SPACE], process->steps.items).begin_bytes;
    return bytes < MOST_START_UP ? bytes : MOST_START_UP;
}

/* The peak of the space that holds this pool, if the pool explains much of it; otherwise 0. */
static uint64_t peak_explained_by(struct place pool)
{
    const struct device_model *device = device_of(pool.process, pool.space->device);

    if (!device) {
        uint64_t host = peak_of_host(pool.process);
        bool explains = pool.space->kind == SPACE_FRAMEWORK_POOL &&
                        pool.space->peak.bytes >=
                            excess_of(host, start_up_of(pool.process)) / LEAST_PART_OF_HOST;
        return explains ? host : 0;
    }

    const struct layers *layers = &device->at_pool_peak;
    uint64_t slack = is_known(layers->slack_bytes) ? layers->slack_bytes : 0;
    bool explains = pool.space->peak.bytes >= layers->tensor_bytes / 2 &&
                    layers->tensor_bytes + slack >= device->peak_bytes / LEAST_PART_OF_DEVICE;
    if (!explains)
        return 0;
    for (size_t i = 0; i < pool.process->spaces.count; i++) {
        const struct space_model *space = &pool.process->spaces.items[i];
        if (space->name == device->name)
            return space->peak.bytes;
    }
    return 0;
}

/* A space with what decides its rank. */
struct ranked {
    const struct space_model *space;
    uint64_t weight;
};

static struct ranked ranked(struct place place)
{
    struct ranked result = {place.space, place.space ? place.space->peak.bytes : 0};

    if (place.space && is_pool(place.space->kind)) {
        uint64_t explained = peak_explained_by(place);
        result.weight = explained > result.weight ? explained : result.weight;
    }
    return result;
}

/* Positive if a matters more. Memory that ran out comes first, then the scarcer kind, then the
 * fuller. A pool stands just above the space that it explains. */
static int compare_ranked(struct ranked a, struct ranked b)
{
    if (!a.space || !b.space)
        return compare_numbers(a.space != NULL, b.space != NULL);

    int order = compare_numbers(last_refused(a.space) != NULL, last_refused(b.space) != NULL);
    if (!order)
        order = compare_numbers(tier_of(a.space), tier_of(b.space));
    if (!order)
        order = compare_numbers(a.weight, b.weight);
    if (!order)
        order = compare_numbers(is_pool(a.space->kind), is_pool(b.space->kind));
    return order ? order : compare_numbers(a.space->peak.bytes, b.space->peak.bytes);
}

static int compare_places(struct place a, struct place b)
{
    return compare_ranked(ranked(a), ranked(b));
}

static int by_importance(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    int order = compare_ranked(*b, *a);

    return order ? order : strcmp(a->space->name, b->space->name);
}

struct place main_place(const struct process_model *process)
{
    struct ranked best = {0};

    for (size_t i = 0; i < process->spaces.count; i++) {
        struct ranked next = ranked((struct place){process, &process->spaces.items[i]});
        if (compare_ranked(next, best) > 0)
            best = next;
    }
    return (struct place){process, best.space};
}

static void order_spaces(struct focus *focus)
{
    const struct process_model *lead = focus->lead.process;
    size_t count = lead->spaces.count;

    if (!count)
        return;
    struct ranked *spaces = must_calloc(count, sizeof(*spaces));
    for (size_t i = 0; i < count; i++)
        spaces[i] = ranked((struct place){lead, &lead->spaces.items[i]});
    qsort(spaces, count, sizeof(*spaces), by_importance);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(focus->spaces, spaces[i].space);
    focus->lead.space = spaces[0].space;
    free(spaces);
}

enum steps_weight steps_weight(const struct process_model *process)
{
    if (!process->step_count)
        return STEPS_ARE_ABSENT;
    return process->stepping.source == STEPS_DETECTED ? STEPS_ARE_GUESSED : STEPS_ARE_SURE;
}

/* A loop that was detected on the host may be a shell's, which only waits. */
static bool outranks_by_device(struct place a, struct place b)
{
    return a.space && b.space && tier_of(a.space) == TIER_DEVICE &&
           tier_of(b.space) != TIER_DEVICE && steps_weight(b.process) == STEPS_ARE_GUESSED;
}

/* Positive if a is the better lead: the process that trains, and not one that only led to it. */
static int compare_leads(struct place a, struct place b)
{
    int order = compare_numbers(b.process->member.is_brief, a.process->member.is_brief);

    if (!order)
        order = compare_numbers(a.space != NULL, b.space != NULL);
    if (!order)
        order = compare_numbers(b.process->member.is_launcher, a.process->member.is_launcher);
    if (!order)
        order = compare_numbers(outranks_by_device(a, b), outranks_by_device(b, a));
    if (!order)
        order = compare_numbers(a.process->steps.count > 0, b.process->steps.count > 0);
    if (!order)
        order = compare_numbers(steps_weight(a.process), steps_weight(b.process));
    return order ? order : compare_places(a, b);
}

int compare_as_leads(const struct process_model *a, const struct process_model *b)
{
    return compare_leads(main_place(a), main_place(b));
}

const char *program_of(const struct process_model *process)
{
    const char *path = process->command.count ? process->command.items[0] : "";
    const char *slash = strrchr(path, '/');

    return slash && slash[1] ? slash + 1 : path;
}

static int by_fullest(const void *left, const void *right)
{
    const struct process_group *a = left, *b = right;
    int order = compare_places(b->fullest, a->fullest);

    return order ? order : compare_numbers(a->fullest.process->number, b->fullest.process->number);
}

static uint64_t largest_peak(const struct process_model *process)
{
    uint64_t largest = 0;

    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct space_model *space = &process->spaces.items[i];
        if (space->kind != SPACE_ADDRESSES && space->peak.bytes > largest)
            largest = space->peak.bytes;
    }
    return largest;
}

/* A shell, a compiler or Python's resource tracker. A forked worker is small too, but matters. */
static bool is_trivial(struct place place, const struct process_model *lead)
{
    const struct process_model *process = place.process;

    if (process->member.is_worker || process->member.role || process->step_count ||
        tier_of(place.space) == TIER_DEVICE || last_refused(place.space))
        return false;
    return largest_peak(process) < largest_peak(lead) / LEAST_PART_OF_LEAD;
}

static int by_main_rank(const void *rank, const void *entry)
{
    return compare_numbers(*(const uint64_t *)rank,
                           (uint64_t)((const struct rank *)entry)->main->rank);
}

static bool has_rank_row(const struct ranks *ranks, const struct process_model *process)
{
    uint64_t wanted = (uint64_t)process->rank;
    const struct rank *rank = ranks->list.count > 1
                                  ? bsearch(&wanted, ranks->list.items, ranks->list.count,
                                            sizeof(struct rank), by_main_rank)
                                  : NULL;

    return rank && rank->main == process;
}

static uint32_t group_of(struct names *groups, const struct process_model *process)
{
    const struct membership *member = &process->member;
    char *key = must_format("%c%s",
                            member->is_launcher ? 'l'
                            : member->is_worker ? 'w'
                                                : '-',
                            program_of(process));
    uint32_t index = names_index(groups, key);

    free(key);
    return index;
}

static void group_others(struct focus *focus, const struct model *model)
{
    struct names programs = {0};

    for (size_t i = 0; i < model->processes.count; i++) {
        struct place place = main_place(&model->processes.items[i]);
        if (place.process == focus->lead.process || !place.space ||
            is_trivial(place, focus->lead.process) || has_rank_row(&focus->ranks, place.process))
            continue;

        uint32_t index = group_of(&programs, place.process);
        if (index >= focus->others.count) {
            ARRAY_PUSH(focus->others, (struct process_group){place, 1});
            continue;
        }
        struct process_group *group = &focus->others.items[index];
        group->count++;
        if (compare_places(place, group->fullest) > 0)
            group->fullest = place;
    }
    names_clear(&programs);
    if (focus->others.count)
        qsort(focus->others.items, focus->others.count, sizeof(struct process_group), by_fullest);
}

static void note_failures(struct focus *focus, const struct process_model *process, size_t index)
{
    const struct space_model *space = process->spaces.items + index;
    const struct space_model *first = process->spaces.items; /* `host`, if that is selected */
    const struct failure *last = last_refused(space);

    /* A framework's pool on the CPU fails because malloc has, and `host` counts that. */
    bool echoes_host = space->kind == SPACE_FRAMEWORK_POOL && space->device == NO_DEVICE &&
                       strcmp(first->name, "host") == 0 && first->failure_count;

    /* Of the refusals that are gone, a pool has either recovered or counted a failure of its own.
     */
    if (!echoes_host &&
        (last || space->kind != SPACE_DEVICE || !device_of(process, space->device)->has_pool))
        focus->refused_count += refused_count(space);
    focus->recovered_count += space->recovered_count;
    if (!last || focus->failed_in.space == focus->lead.space)
        return;
    if (!focus->failure || space == focus->lead.space || last->time_us >= focus->failure->time_us) {
        focus->failure = last;
        focus->failed_in = (struct place){process, space};
    }
}

static void note_troubles(struct focus *focus, const struct process_model *process)
{
    for (size_t i = 0; i < process->spaces.count; i++)
        note_failures(focus, process, i);
    if (process != focus->lead.process && process != focus->root) {
        focus->others_killed += process->status.end == END_KILLED;
        focus->others_running += process->status.end == END_RUNNING;
    }
}

const struct process_model *lead_of(const struct model *model)
{
    struct place lead = main_place(&model->processes.items[0]);

    for (size_t i = 1; i < model->processes.count; i++) {
        struct place place = main_place(&model->processes.items[i]);
        int order = compare_leads(place, lead);

        if (order > 0 || (!order && place.process->member.trace < lead.process->member.trace))
            lead = place;
    }
    return lead.process;
}

static const struct process_model *root_of(const struct model *model, uint32_t trace)
{
    const struct process_model *root = NULL;

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        if (process->member.trace == trace &&
            (!root || (root->status.end == END_EXEC && process->pid == root->pid)))
            root = process;
    }
    return root;
}

struct focus focus_on(const struct model *model)
{
    const struct process_model *processes = model->processes.items, *lead = lead_of(model);
    struct focus focus = {
        .lead = main_place(lead),
        .root = root_of(model, lead->member.trace),
        .ranks = compare_ranks(model),
    };

    order_spaces(&focus);
    group_others(&focus, model);
    for (size_t i = 0; i < model->processes.count; i++)
        note_troubles(&focus, &processes[i]);
    return focus;
}

void focus_clear(struct focus *focus)
{
    free(focus->spaces.items);
    free(focus->others.items);
    ranks_clear(&focus->ranks);
}

struct place fullest_in(const struct model *model, const char *name)
{
    struct place fullest = {0};

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        const struct space_model *space = space_named(process, name);
        if (space && (!fullest.space || space->peak.bytes > fullest.space->peak.bytes))
            fullest = (struct place){process, space};
    }
    return fullest;
}
