/* What the tensors at the peak were: their roles, and the modules and shapes that held the most. */
#include "text/tensor_text.h"
#include "view/terminal/summary/sections.h"
#include "view/terminal/tensor_table.h"

bool shows_modules(const struct focus *focus)
{
    const struct space_model *space = focus->main.space;

    return space && space->tensors && space->tensors->model_count && space->peak.bytes;
}

static bool has_roles(const struct space_model *space)
{
    return has_known_roles(&space->roles) || (space->tensors && space->tensors->model_count);
}

/* The main space if its tensors have roles, or else the first space whose tensors do. */
static const struct space_model *space_with_roles(const struct focus *focus)
{
    if (focus->main.space && has_roles(focus->main.space))
        return focus->main.space;
    for (size_t i = 0; i < focus->spaces.count; i++) {
        if (has_roles(focus->spaces.items[i]))
            return focus->spaces.items[i];
    }
    return NULL;
}

struct role_part {
    const char *label;
    uint64_t bytes;
};

/* Largest first. The KV cache, copies of weights and evaluation outputs are named apart from the
 * rest of their roles. */
static void add_role_list(struct screen *screen, const struct space_model *space)
{
    uint64_t cache = space->tensors ? space->tensors->kv_cache_bytes : 0;
    uint64_t copies = bytes_of_kind(space->tensors, TENSOR_PARAMETER_COPY);
    uint64_t outputs = bytes_of_kind(space->tensors, TENSOR_EVALUATION_OUTPUT);
    struct role_part parts[] = {
        [ROLE_COUNT] = {tensor_label(ROLE_ACTIVATIONS, TENSOR_KV_CACHE), cache},
        {tensor_label(ROLE_OTHER, TENSOR_PARAMETER_COPY), copies},
        {tensor_label(ROLE_OTHER, TENSOR_EVALUATION_OUTPUT), outputs},
    };

    for (enum role role = 0; role < ROLE_COUNT; role++)
        parts[role] = (struct role_part){role_label(role), space->roles.bytes[role]};
    parts[ROLE_ACTIVATIONS].bytes -= cache;
    parts[ROLE_OTHER].bytes -= copies + outputs;
    for (const char *separator = "";; separator = ",") {
        struct role_part *largest = parts;

        for (size_t i = 0; i < COUNT_OF(parts); i++)
            largest = parts[i].bytes > largest->bytes ? &parts[i] : largest;
        if (!largest->bytes)
            return;
        screen_add(screen, "%s %s %s", separator, show_bytes(largest->bytes).text, largest->label);
        largest->bytes = 0;
    }
}

bool add_roles(struct summary *summary, const char *then)
{
    const struct space_model *space = space_with_roles(summary->focus);
    struct screen *screen = &summary->screen;

    if (!space || !space->peak.bytes)
        return false;
    screen_gap(screen);
    screen_add(screen, "%s at the peak%s:", capitalised(space_label(space->name)).text,
               space->roles.inferred ? " (roles inferred)" : "");
    add_role_list(screen, space);
    screen_add(screen, ".");
    if (space->tensors && space->tensors->mapped_parameter_bytes)
        screen_add(screen, " Another %s of parameters were memory-mapped from a file.",
                   show_bytes(space->tensors->mapped_parameter_bytes).text);

    bool is_main = space == summary->focus->main.space;
    screen_add(screen, "%s", is_main ? then : "");
    screen_end_paragraph(screen, 2, 3);
    return is_main;
}

void add_tensors(struct summary *summary)
{
    const struct space_model *space = summary->focus->main.space;

    if (!shows_modules(summary->focus))
        return;

    struct tensor_groups groups = peak_explained(space->tensors, summary->limits.sites);
    add_roles(summary, "");
    if (groups.list.count)
        add_tensor_table(&summary->screen, space, groups.list.items, groups.list.count, false);
    tensor_groups_clear(&groups);
}
