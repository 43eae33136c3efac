#include "analysis/findings/finder.h"

#define NAME_BYTES 80

#define SPACE_ROW(find) {.of_space = (find)},
#define PROCESS_ROW(find) {.of_process = (find)},
#define JOB_ROW(find) {.of_job = (find)},

static const struct finder {
    void (*of_space)(const struct evidence *evidence);
    void (*of_process)(const struct evidence *evidence);
    void (*of_job)(struct model *model);
} finders[] = {FINDERS(SPACE_ROW, PROCESS_ROW, JOB_ROW)};

void run_finders(const struct evidence *evidence, size_t count)
{
    for (size_t i = 0; count && i < COUNT_OF(finders); i++) {
        if (finders[i].of_process)
            finders[i].of_process(evidence);
        for (size_t space = 0; finders[i].of_space && space < count; space++)
            finders[i].of_space(&evidence[space]);
    }
}

void run_job_finders(struct model *model)
{
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        if (finders[i].of_job)
            finders[i].of_job(model);
    }
}

bool shows_real_use(const struct evidence *evidence)
{
    const struct space_model *space = evidence->space;
    const struct device_model *device = device_of(evidence->process, space->device);

    if (space->kind == SPACE_DEVICE)
        return !device || !device->has_pool;
    return space->kind != SPACE_ADDRESSES;
}

uint64_t found_in_pools(const struct evidence *evidence, const char *kind, const char *key)
{
    const struct process_model *process = evidence->process;
    uint64_t sum = 0;

    for (size_t i = 0; !is_pool(evidence->space->kind) && i < process->spaces.count; i++) {
        const struct space_model *pool = &process->spaces.items[i];
        if (!is_pool(pool->kind) || pool->device != evidence->space->device)
            continue;
        const struct finding *finding = finding_of(process, kind, pool->name);
        sum += finding ? finding_figure(finding, key) : 0;
    }
    return sum;
}

struct phrase space_in_words(const struct evidence *evidence)
{
    const char *name = evidence->space->name;

    return phrase_format("%s (%.*s%s)", space_label(name).text, NAME_BYTES, name,
                         strlen(name) > NAME_BYTES ? "..." : "");
}
