#include "query/difference.h"

#include <stdlib.h>

#include "base/sorting.h"
#include "model/resident.h"
#include "query/importance.h"
#include "query/matching.h"

static const struct sites no_sites;
static const struct space_model no_space = {
    .peak.classes_known = true,
    .sites = (struct sites *)&no_sites,
};

static const struct space_model *space_or_none(const struct process_model *process,
                                               const char *name)
{
    const struct space_model *space = space_named(process, name);

    return space ? space : &no_space;
}

static int larger_first(struct change a, struct change b)
{
    return compare_numbers(size_of_change(b), size_of_change(a));
}

static int site_order(const void *left, const void *right)
{
    const struct site_change *a = left, *b = right;
    int order = larger_first(a->at_peak_bytes, b->at_peak_bytes);

    if (!order)
        order = larger_first(a->allocated_bytes, b->allocated_bytes);
    return order ? order
                 : site_compare(a->site ? a->site : a->base_site, b->site ? b->site : b->base_site);
}

static void add_site(struct space_change *space, const struct site_row *base,
                     const struct site_row *row)
{
    struct share before = base ? base->share : (struct share){0};
    struct share after = row ? row->share : (struct share){0};
    struct site_change change = {
        .base_site = base ? &base->site : NULL,
        .site = row ? &row->site : NULL,
        .at_peak_bytes = {before.at_peak_bytes, after.at_peak_bytes},
        .allocated_bytes = {before.allocations.bytes, after.allocations.bytes},
        .is_estimated = before.peak_is_estimated || before.totals_are_estimated ||
                        after.peak_is_estimated || after.totals_are_estimated,
    };

    if (size_of_change(change.at_peak_bytes) || size_of_change(change.allocated_bytes))
        ARRAY_PUSH(space->sites, change);
}

static void add_sites(struct space_change *space, const struct sites *base, const struct sites *now)
{
    struct site_pairs pairs = match_sites(base, now);

    for (size_t i = 0; i < pairs.list.count; i++)
        add_site(space, pairs.list.items[i].base, pairs.list.items[i].row);
    free(pairs.list.items);
    if (space->sites.count)
        qsort(space->sites.items, space->sites.count, sizeof(struct site_change), site_order);
}

static struct space_change change_of(const char *name, const struct space_model *base,
                                     const struct space_model *now)
{
    struct space_change space = {
        .name = name,
        .in_base = base != &no_space,
        .in_run = now != &no_space,
        .has_classes = base->peak.classes_known && now->peak.classes_known,
        .has_roles = (has_known_roles(&base->roles) || base == &no_space) &&
                     (has_known_roles(&now->roles) || now == &no_space),
        .peak_bytes = {base->peak.bytes, now->peak.bytes},
        .allocated_bytes = {base->allocations.bytes, now->allocations.bytes},
        .blocks = {base->allocations.count, now->allocations.count},
    };

    for (int i = 0; i < CLASS_COUNT; i++)
        space.class_bytes[i] = (struct change){base->peak.class_bytes[i], now->peak.class_bytes[i]};
    for (int i = 0; i < ROLE_COUNT; i++)
        space.role_bytes[i] = (struct change){base->roles.bytes[i], now->roles.bytes[i]};
    add_sites(&space, base->sites, now->sites);
    if (base->tensors || now->tensors)
        compare_tensors(&space, base->tensors, now->tensors);
    return space;
}

static int space_order(const void *left, const void *right)
{
    const struct space_change *a = left, *b = right;
    int order = (int)is_pool(kind_of_space(b->name)) - (int)is_pool(kind_of_space(a->name));

    if (!order)
        order = larger_first(a->peak_bytes, b->peak_bytes);
    return order ? order : strcmp(a->name, b->name);
}

static void add_space(struct difference *difference, const char *name, const struct model *base,
                      const struct model *model)
{
    struct space_change space = change_of(name, space_or_none(difference->base, name),
                                          space_or_none(difference->process, name));

    space.job_peak_bytes = (struct change){job_peak_of(base, name), job_peak_of(model, name)};
    ARRAY_PUSH(difference->spaces, space);
}

struct difference *difference_between(const struct model *base, const struct model *model,
                                      const struct selection *selection)
{
    struct difference *difference = must_calloc(1, sizeof(*difference));
    const struct process_model *before = main_process_of(base), *after = main_process_of(model);

    difference->base = before;
    difference->process = after;
    difference->has_several_processes = base->processes.count > 1 || model->processes.count > 1;
    difference->job_pss_bytes = (struct change){job_peak_pss(base), job_peak_pss(model)};
    for (size_t i = 0; i < after->spaces.count; i++)
        add_space(difference, after->spaces.items[i].name, base, model);
    for (size_t i = 0; i < before->spaces.count; i++) {
        const char *name = before->spaces.items[i].name;
        if (!space_named(after, name) && selection_has_space(selection, name))
            add_space(difference, name, base, model);
    }
    if (difference->spaces.count)
        qsort(difference->spaces.items, difference->spaces.count, sizeof(struct space_change),
              space_order);
    return difference;
}

void difference_free(struct difference *difference)
{
    for (size_t i = 0; difference && i < difference->spaces.count; i++) {
        struct space_change *space = &difference->spaces.items[i];

        for (size_t j = 0; j < space->modules.count; j++) {
            free(space->modules.items[j].model);
            free(space->modules.items[j].path);
        }
        free(space->modules.items);
        free(space->tensors.items);
        free(space->sites.items);
    }
    if (difference)
        free(difference->spaces.items);
    free(difference);
}
