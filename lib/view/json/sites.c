#include "model/sites.h"
#include "view/json/parts.h"

static void put_names(struct json_writer *json, const struct site *site)
{
    json_put_text(json, "function", site->function);
    json_put_text(json, "file", site->file);
    json_put_number_or_null(json, "line", site->line, site->line);
    json_put_text(json, "library", site->library);
    if (site->library && !site->function && !site->file)
        json_put_number(json, "offset", site->offset);
}

void put_site(struct json_writer *json, const char *key, const struct site *site)
{
    json_begin_object(json, key, JSON_FLAT);
    put_names(json, site);
    json_end_object(json);
}

static void put_share(struct json_writer *json, const struct share *share)
{
    json_put_number(json, "at_peak_bytes", share->at_peak_bytes);
    put_tally(json, "allocations", share->allocations);
    if (share->peak_is_estimated || share->totals_are_estimated)
        json_put_flag(json, "estimated", true);
}

static void put_group(struct json_writer *json, const struct group *group, enum grouping by)
{
    json_begin_object(json, NULL, JSON_FLAT);
    if (by == BY_LINE || by == BY_FUNCTION) {
        put_names(json, &group->site);
    } else {
        json_put_text(json, "name", group->name);
        if (by == BY_LIBRARY)
            json_put_text(json, "path", group->module);
        put_site(json, "site", &group->site);
    }
    put_share(json, &group->share);
    put_classes(json, group->share.classes);
    json_end_object(json);
}

static void put_groups(struct json_writer *json, const struct sites *sites)
{
    json_begin_object(json, "by", JSON_LINES);
    for (enum grouping by = BY_LINE; by < GROUPING_COUNT; by++) {
        json_begin_array(json, grouping_name(by), JSON_LINES);
        for (size_t i = 0; i < sites->groups[by].count; i++)
            put_group(json, &sites->groups[by].items[i], by);
        json_end_array(json);
    }
    json_end_object(json);
}

static void put_listing(struct json_writer *json, const struct listing *listing)
{
    static const char *const states[] = {
        [SOURCE_SAME] = "same",
        [SOURCE_UNVERIFIED] = "unverified",
        [SOURCE_CHANGED] = "changed",
        [SOURCE_UNREADABLE] = "unreadable",
    };

    json_begin_object(json, "listing", JSON_LINES);
    json_put_text(json, "file", listing->recorded_path);
    json_put_text(json, "source", states[listing->state]);
    json_put_flag(json, "moved", listing->has_moved);
    json_begin_array(json, "lines", JSON_LINES);
    for (size_t i = 0; i < listing->lines.count; i++) {
        const struct line_figures *line = &listing->lines.items[i];
        bool has_text = listing->state == SOURCE_SAME && line->line <= listing->text.count;
        struct share share = line->share;

        share.totals_are_estimated |= line->increment_is_estimated;
        json_begin_object(json, NULL, JSON_FLAT);
        json_put_number(json, "line", line->line);
        json_put_number_or_null(json, "level_bytes", line->level_bytes, line->level_bytes);
        json_put_number(json, "increment_bytes", line->increment_bytes);
        put_share(json, &share);
        json_put_text(json, "text", has_text ? listing->text.items[line->line - 1] : NULL);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void put_sites(struct json_writer *json, const struct space_model *space)
{
    const struct sites *sites = space->sites;

    json_begin_array(json, "sites", JSON_LINES);
    for (size_t i = 0; i < sites->rows.count; i++) {
        json_begin_object(json, NULL, JSON_FLAT);
        put_names(json, &sites->rows.items[i].site);
        put_share(json, &sites->rows.items[i].share);
        json_end_object(json);
    }
    json_end_array(json);
    if (sites->groups[BY_LINE].count)
        put_groups(json, sites);
    if (sites->listing)
        put_listing(json, sites->listing);
}
