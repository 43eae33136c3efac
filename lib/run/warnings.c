#include "run/warnings.h"

#include <stdlib.h>

#include "base/number_list.h"
#include "text/coverage.h"

#define MOST_WARNINGS 20
#define MOST_RANK_COLUMNS 200

struct origin_of_warning {
    const char *path; /* of the first trace that gave it; NULL for a notice */
    size_t traces;
};

struct gathered {
    struct names texts;
    ARRAY(struct origin_of_warning) origins; /* by `texts` */
};

static void gather(struct gathered *gathered, const struct model *part)
{
    for (size_t i = 0; i < part->warnings.count; i++) {
        const char *warning = part->warnings.items[i];
        uint32_t index = names_index(&gathered->texts, warning);

        if (index < gathered->origins.count) {
            gathered->origins.items[index].traces++;
            continue;
        }
        const char *path = is_notice(part, warning) ? NULL : part->run.traces.items[0].path;
        ARRAY_PUSH(gathered->origins, (struct origin_of_warning){path, 1});
    }
}

static char *with_origin(const char *text, struct origin_of_warning origin)
{
    if (!origin.path)
        return must_strdup(text);
    if (origin.traces == 1)
        return must_format("%s: %s", file_name_of(origin.path), text);
    return must_format("%s and %zu more: %s", file_name_of(origin.path), origin.traces - 1, text);
}

void merge_warnings(struct model *into, struct model *const *parts, size_t count,
                    bool sums_are_partial)
{
    struct gathered gathered = {0};

    /* Losses come first: the summary has room for only one. */
    for (int complete = 0; complete <= 1; complete++) {
        for (size_t i = 0; i < count; i++) {
            if (parts[i] && parts[i]->complete == complete)
                gather(&gathered, parts[i]);
        }
    }
    while (into->warnings.count)
        free(into->warnings.items[--into->warnings.count]);
    for (size_t i = 0; i < gathered.origins.count && i < MOST_WARNINGS; i++)
        ARRAY_PUSH(into->warnings,
                   with_origin(gathered.texts.texts.items[i], gathered.origins.items[i]));
    if (gathered.origins.count > MOST_WARNINGS) {
        ARRAY_PUSH(into->warnings,
                   must_format("There are %zu more warnings; a report of one trace gives its own.",
                               gathered.origins.count - MOST_WARNINGS));
    }
    if (sums_are_partial) {
        ARRAY_PUSH(into->warnings,
                   must_strdup("Traces can be added up only where their events were kept, so the "
                               "peaks of the job and its nodes may be too low."));
    }
    names_clear(&gathered.texts);
    free(gathered.origins.items);
}

static void warn_first(struct model *model, char *warning)
{
    ARRAY_PUSH(model->warnings, warning);
    memmove(model->warnings.items + 1, model->warnings.items,
            (model->warnings.count - 1) * sizeof(char *));
    model->warnings.items[0] = warning;
    model->complete = false;
    model->gaps |= GAP_EVENTS;
}

static void warn_of_ranks(struct model *model)
{
    const struct run_model *run = &model->run;
    struct number_list missing = {.most_columns = MOST_RANK_COLUMNS};
    uint64_t next = 0;

    for (size_t i = 0; i <= run->ranks.count && next < run->world_size; i++) {
        uint64_t present = i < run->ranks.count && run->ranks.items[i] < run->world_size
                               ? run->ranks.items[i]
                               : run->world_size;
        if (present > next)
            number_list_add_range(&missing, next, present - 1);
        next = present + 1;
    }
    if (missing.count) {
        warn_first(model, must_format("Of the run's %u ranks, there is no trace of rank%s %s.",
                                      run->world_size, missing.count > 1 ? "s" : "",
                                      number_list_text(&missing)));
    }
}

void warn_of_missing(struct model *model, const struct found_run *run)
{
    const struct input *first = run->unread.count ? run->unread.items[0] : NULL;
    size_t count = run->unread.count;

    for (size_t i = 0; i < run->traces.count; i++) {
        if (run->traces.items[i]->error && !count++)
            first = run->traces.items[i];
    }
    if (first) {
        char *others = count > 1 ? must_format(" and %zu more", count - 1) : must_strdup("");
        warn_first(model, must_format("%s%s cannot be read: %s", file_name_of(first->path), others,
                                      first->error));
        free(others);
    }
    /* Whoever names traces one by one may want only some. */
    if (run->folder)
        warn_of_ranks(model);
}
