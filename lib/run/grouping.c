#include "run/grouping.h"

#include <stdlib.h>

#include "base/names.h"
#include "base/sorting.h"
#include "model/site.h"

/* A trace in which some process has a rank or a role. Only such traces are grouped. */
struct ranked_trace {
    struct input *input;
    size_t id_set;  /* the same for traces that share a job id, and for all that have none */
    size_t attempt; /* how many earlier traces had one of its rank slots, at most */
};

struct slot_count {
    uint64_t key;
    size_t count;
};

static const char *host_of(const struct input *input)
{
    return input->prescan.host ? input->prescan.host : "";
}

static int by_node(const void *left, const void *right)
{
    const struct input *a = *(struct input *const *)left, *b = *(struct input *const *)right;
    int order = strverscmp(host_of(a), host_of(b));

    return order ? order : compare_numbers((uintptr_t)a, (uintptr_t)b);
}

static void add_run(struct found_runs *runs, const struct ranked_trace *members, size_t count)
{
    struct found_run run = {.start_unix_us = UINT64_MAX, .folder = members[0].input->folder};

    for (size_t i = 0; i < count; i++) {
        uint64_t start = members[i].input->prescan.start_unix_us;

        ARRAY_PUSH(run.traces, members[i].input);
        if (start < run.start_unix_us)
            run.start_unix_us = start;
        if (start > run.latest_start_unix_us)
            run.latest_start_unix_us = start;
        if (members[i].input->folder != run.folder)
            run.folder = NULL;
    }
    if (run.traces.items)
        qsort(run.traces.items, count, sizeof(struct input *), by_node);
    ARRAY_PUSH(runs->list, run);
}

/* Slurm's task 1 and rank 1 of a torchrun inside task 0 are different slots. */
static uint64_t key_of(const struct prescan *prescan, size_t index, uint32_t innermost)
{
    const struct rank_slot *slot = &prescan->slots.items[index];
    struct rank_slot normalised = *slot;

    normalised.assignment.launcher = slot->assignment.launcher != innermost;
    normalised.assignment.world_size = 0;
    return hash_bytes(&normalised, sizeof(normalised));
}

static uint32_t innermost_launcher(const struct prescan *prescan)
{
    uint32_t innermost = UINT32_MAX;

    for (size_t i = 0; i < prescan->slots.count; i++) {
        if (prescan->slots.items[i].assignment.launcher < innermost)
            innermost = prescan->slots.items[i].assignment.launcher;
    }
    return innermost;
}

static void take_slots(struct ranked_trace *member, struct map *taken)
{
    const struct prescan *prescan = &member->input->prescan;
    uint32_t innermost = innermost_launcher(prescan);
    struct map own = {0};

    member->attempt = 0;
    for (size_t i = 0; i < prescan->slots.count; i++) {
        uint64_t key = key_of(prescan, i, innermost);

        if (MAP_INSERT(struct slot_count, &own, key)->count++)
            continue;
        size_t earlier = MAP_INSERT(struct slot_count, taken, key)->count++;
        if (earlier > member->attempt)
            member->attempt = earlier;
    }
    map_clear(&own);
}

struct slot_use {
    size_t least, most; /* the number of traces that had the same slot */
};

static struct slot_use count_slots(struct ranked_trace *members, size_t count)
{
    struct slot_use use = {SIZE_MAX, 0};
    struct map taken = {0};

    for (size_t i = 0; i < count; i++)
        take_slots(&members[i], &taken);
    MAP_FOR_EACH(struct slot_count, slot, &taken) {
        if (slot->count < use.least)
            use.least = slot->count;
        if (slot->count > use.most)
            use.most = slot->count;
    }
    map_clear(&taken);
    return use;
}

static int by_start(const void *left, const void *right)
{
    const struct ranked_trace *a = left, *b = right;
    int order = compare_numbers(a->id_set, b->id_set);

    if (!order)
        order = compare_numbers(a->attempt, b->attempt);
    if (!order)
        order = compare_numbers(a->input->prescan.start_unix_us, b->input->prescan.start_unix_us);
    return order ? order : compare_numbers((uintptr_t)a->input, (uintptr_t)b->input);
}

struct launch_pause {
    size_t before; /* the index of the member that ends it */
    int64_t us;    /* negative if that member starts while an earlier one still runs */
};

/* There must be at least two members. */
static struct launch_pause longest_pause(const struct ranked_trace *members, size_t count)
{
    struct launch_pause longest = {1, INT64_MIN};
    uint64_t end = members[0].input->prescan.end_unix_us;

    for (size_t i = 1; i < count; i++) {
        const struct prescan *prescan = &members[i].input->prescan;
        int64_t us = (int64_t)(prescan->start_unix_us - end);

        if (us > longest.us)
            longest = (struct launch_pause){i, us};
        if (prescan->end_unix_us > end)
            end = prescan->end_unix_us;
    }
    return longest;
}

struct trace_range {
    struct ranked_trace *members; /* in order of start */
    size_t count;
};

struct trace_ranges {
    ARRAY(struct trace_range) list;
};

static void split_by_attempt(struct trace_ranges *pending, struct trace_range whole)
{
    qsort(whole.members, whole.count, sizeof(*whole.members), by_start);
    for (size_t first = 0, end; first < whole.count; first = end) {
        for (end = first + 1; end < whole.count; end++) {
            if (whole.members[end].attempt != whole.members[first].attempt)
                break;
        }
        ARRAY_PUSH(pending->list, (struct trace_range){whole.members + first, end - first});
    }
}

static void split_before(struct trace_ranges *pending, struct trace_range whole, size_t index)
{
    ARRAY_PUSH(pending->list, (struct trace_range){whole.members, index});
    ARRAY_PUSH(pending->list, (struct trace_range){whole.members + index, whole.count - index});
}

/* A slot that two traces have shows that there were several launches. If every slot occurs equally
 * often, each rank's n-th trace belongs to the n-th launch, however far apart the nodes' clocks
 * are. Otherwise the traces are split at the longest pause between them. */
static void split_into_runs(struct found_runs *runs, struct trace_range id_set, bool has_id)
{
    struct trace_ranges pending = {0};

    ARRAY_PUSH(pending.list, id_set);
    while (pending.list.count) {
        struct trace_range next = pending.list.items[--pending.list.count];

        if (next.count == 1) {
            add_run(runs, next.members, 1);
            continue;
        }
        struct launch_pause pause = longest_pause(next.members, next.count);
        if (!has_id && pause.us > 0) {
            split_before(&pending, next, pause.before);
            continue;
        }
        struct slot_use slots = count_slots(next.members, next.count);
        if (slots.most == 1)
            add_run(runs, next.members, next.count);
        else if (slots.least == slots.most)
            split_by_attempt(&pending, next);
        else
            split_before(&pending, next, pause.before);
    }
    free(pending.list.items);
}

/* A union-find over job ids. Ids that occur in one trace are in one set, such as the id of a
 * launcher and that of another launcher inside it. */
struct id_sets {
    struct names ids;
    ARRAY(size_t) leaders; /* by `ids` */
};

#define NO_ID SIZE_MAX

static size_t leader_of(struct id_sets *sets, size_t id)
{
    size_t *leaders = sets->leaders.items;

    while (id != NO_ID && leaders[id] != id)
        id = leaders[id] = leaders[leaders[id]];
    return id;
}

static size_t join_id_sets(struct id_sets *sets, const struct prescan *prescan)
{
    size_t id_set = NO_ID;

    for (size_t i = 0; i < prescan->slots.count; i++) {
        const char *run = prescan->slots.items[i].assignment.run;

        if (!*run)
            continue;
        size_t id = names_index(&sets->ids, run);
        if (id >= sets->leaders.count)
            ARRAY_PUSH(sets->leaders, id);
        id = leader_of(sets, id);
        if (id_set == NO_ID)
            id_set = id;
        sets->leaders.items[id] = id_set;
    }
    return id_set;
}

static void group_ranked_traces(struct found_runs *runs, struct ranked_trace *all, size_t count)
{
    struct id_sets sets = {0};

    for (size_t i = 0; i < count; i++)
        all[i].id_set = join_id_sets(&sets, &all[i].input->prescan);
    for (size_t i = 0; i < count; i++)
        all[i].id_set = leader_of(&sets, all[i].id_set);
    qsort(all, count, sizeof(*all), by_start);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && all[end].id_set == all[first].id_set;)
            end++;
        split_into_runs(runs, (struct trace_range){all + first, end - first},
                        all[first].id_set != NO_ID);
    }
    names_clear(&sets.ids);
    free(sets.leaders.items);
}

static uintptr_t first_input_of(const struct found_run *run)
{
    uintptr_t first = UINTPTR_MAX;

    for (size_t i = 0; i < run->traces.count; i++) {
        if ((uintptr_t)run->traces.items[i] < first)
            first = (uintptr_t)run->traces.items[i];
    }
    return first;
}

/* Runs from one folder are sorted by time, and others by the order of the arguments. */
static int by_input(const void *left, const void *right)
{
    const struct found_run *a = left, *b = right;
    int order = 0;

    if (a->folder && a->folder == b->folder)
        order = compare_numbers(a->latest_start_unix_us, b->latest_start_unix_us);
    return order ? order : compare_numbers(first_input_of(a), first_input_of(b));
}

static bool has_rank(const struct found_run *run, int64_t rank, bool *has_any)
{
    for (size_t i = 0; i < run->traces.count; i++) {
        const struct prescan *prescan = &run->traces.items[i]->prescan;

        for (size_t j = 0; j < prescan->slots.count; j++) {
            *has_any = true;
            if (prescan->slots.items[j].rank == rank)
                return true;
        }
    }
    return false;
}

/* An unreadable trace shows its rank only in its file name. Older traces are renamed with a number
 * after the rank, so a name that ends in the rank belongs to the newest run. */
static void attach_unread(struct found_run *newest, struct input *input)
{
    const char *tag = strstr(file_name_of(input->path), "rank");
    bool has_any = false;
    char *end;

    if (!tag || tag[4] < '0' || tag[4] > '9')
        return;
    long rank = strtol(tag + 4, &end, 10);
    if (strcmp(end, ".zst") == 0 && !has_rank(newest, rank, &has_any) && has_any)
        ARRAY_PUSH(newest->unread, input);
}

static void describe_runs(struct found_runs *runs, struct inputs *inputs)
{
    struct found_run *list = runs->list.items;

    qsort(list, runs->list.count, sizeof(*list), by_input);
    for (size_t i = 0; i < runs->list.count; i++) {
        bool shares = (i && list[i - 1].folder == list[i].folder) ||
                      (i + 1 < runs->list.count && list[i + 1].folder == list[i].folder);

        list[i].fills_folder = list[i].folder && !shares;
        if (list[i].latest_start_unix_us >= list[runs->newest].latest_start_unix_us)
            runs->newest = i;
    }
    for (size_t i = 0; i < inputs->traces.count; i++) {
        struct input *input = &inputs->traces.items[i];
        if (input->error && input->folder == list[runs->newest].folder)
            attach_unread(&list[runs->newest], input);
    }
}

struct found_runs find_runs(struct inputs *inputs)
{
    struct found_runs runs = {0};
    ARRAY(struct ranked_trace) ranked = {0};

    for (size_t i = 0; i < inputs->traces.count; i++) {
        struct ranked_trace trace = {.input = &inputs->traces.items[i]};

        if (trace.input->prescan.slots.count)
            ARRAY_PUSH(ranked, trace);
        else if (!trace.input->error)
            add_run(&runs, &trace, 1);
    }
    if (ranked.count)
        group_ranked_traces(&runs, ranked.items, ranked.count);
    if (runs.list.count)
        describe_runs(&runs, inputs);
    free(ranked.items);
    return runs;
}

void found_runs_clear(struct found_runs *runs)
{
    for (size_t i = 0; i < runs->list.count; i++) {
        free(runs->list.items[i].traces.items);
        free(runs->list.items[i].unread.items);
    }
    free(runs->list.items);
}
