#include "query/difference.h"
#include "view/json/parts.h"

static void put_change(struct json_writer *json, const char *key, struct change change)
{
    json_begin_object(json, key, JSON_FLAT);
    put_bytes_if_known(json, "base", change.base);
    put_bytes_if_known(json, "now", change.now);
    json_end_object(json);
}

static void put_site_or_null(struct json_writer *json, const char *key, const struct site *site)
{
    if (site)
        put_site(json, key, site);
    else
        json_put_null(json, key);
}

static void put_site_change(struct json_writer *json, const struct site_change *site)
{
    json_begin_object(json, NULL, JSON_FLAT);
    put_site_or_null(json, "site", site->site);
    put_site_or_null(json, "base_site", site->base_site);
    put_change(json, "at_peak_bytes", site->at_peak_bytes);
    put_change(json, "allocated_bytes", site->allocated_bytes);
    json_put_flag(json, "estimated", site->is_estimated);
    json_end_object(json);
}

static void put_space_change(struct json_writer *json, const struct space_change *space)
{
    json_begin_object(json, space->name, JSON_LINES);
    put_change(json, "peak_bytes", space->peak_bytes);
    put_change(json, "job_peak_bytes", space->job_peak_bytes);
    put_change(json, "allocated_bytes", space->allocated_bytes);
    put_change(json, "blocks", space->blocks);
    for (int i = 0; space->has_classes && i < CLASS_COUNT; i++)
        put_change(json, class_name(i), space->class_bytes[i]);
    for (int i = 0; space->has_roles && i < ROLE_COUNT; i++)
        put_change(json, role_name(i), space->role_bytes[i]);
    json_begin_array(json, "sites", JSON_LINES);
    for (size_t i = 0; i < space->sites.count; i++)
        put_site_change(json, &space->sites.items[i]);
    json_end_array(json);
    json_end_object(json);
}

void put_difference(struct json_writer *json, const struct model *model)
{
    const struct difference *difference = model->difference;

    if (!difference)
        return;
    json_begin_object(json, "diff", JSON_LINES);
    put_change(json, "pid", (struct change){difference->base->pid, difference->process->pid});
    put_change(json, "peak_pss_bytes", difference->job_pss_bytes);
    json_begin_object(json, "spaces", JSON_LINES);
    for (size_t i = 0; i < difference->spaces.count; i++)
        put_space_change(json, &difference->spaces.items[i]);
    json_end_object(json);
    json_end_object(json);
}
