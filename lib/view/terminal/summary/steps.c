/* The summary's words on steps, and on what the tensors at the peak are for. */
#include "view/terminal/summary/sections.h"

/* The lead space if it has roles, or else the first of those shown. */
static const struct space_model *space_with_roles(const struct focus *focus)
{
    if (focus->lead.space && roles_are_telling(&focus->lead.space->roles))
        return focus->lead.space;
    for (size_t i = 0; i < focus->spaces.count; i++) {
        if (roles_are_telling(&focus->spaces.items[i]->roles))
            return focus->spaces.items[i];
    }
    return NULL;
}

static enum role largest_of(const struct roles *roles)
{
    enum role largest = 0;

    for (enum role role = 0; role < ROLE_COUNT; role++)
        largest = roles->bytes[role] > roles->bytes[largest] ? role : largest;
    return largest;
}

void add_roles(struct summary *summary)
{
    const struct space_model *space = space_with_roles(summary->focus);
    struct screen *screen = &summary->screen;

    if (!space)
        return;
    struct phrase title = phrase_format("%s at its peak:", space_phrase(space).text);
    struct roles left = space->roles;

    screen_gap(screen);
    screen_add(screen, "%s", title.text);
    for (enum role role = largest_of(&left); left.bytes[role]; role = largest_of(&left)) {
        struct phrase bytes = show_bytes(left.bytes[role]);

        left.bytes[role] = 0;
        struct phrase part = phrase_format(" %s %s%s", bytes.text, role_name(role),
                                           left.bytes[largest_of(&left)] ? "," : "");
        if (!screen_has_room(screen, part.text)) {
            screen_end_row(screen);
            screen_left(screen, text_width(title.text), "");
        }
        screen_add(screen, "%s", part.text);
    }
    screen_end_row(screen);
}

static struct phrase rate_phrase(double rate)
{
    return rate < 100 || rate > 1e15 ? phrase_format("%.3g", rate)
                                     : show_count((uint64_t)(rate + 0.5));
}

void add_step_time(struct summary *summary)
{
    const struct step_timing *timing = &summary->focus->lead.process->stepping.timing;
    struct screen *screen = &summary->screen;

    if (!timing->steps || (!timing->batch_size && summary->room.no_charts) ||
        (!timing->batch_size && timing->steps + timing->warm_up_steps < 2))
        return;
    screen_add(screen, "%s %s a step", summary->room.no_charts ? "Time:" : "  time ",
               show_duration(timing->median_us).text);
    if (timing->low_us != timing->high_us) {
        screen_add(screen, " (most %s to %s)", show_duration(timing->low_us).text,
                   show_duration(timing->high_us).text);
    }
    if (timing->samples_per_second > 0)
        screen_add(screen, ", %s samples/s", rate_phrase(timing->samples_per_second).text);
    if (timing->warm_up_steps) {
        screen_add(screen, "; warm-up %s in %s", show_duration(timing->warm_up_us).text,
                   show_amount(timing->warm_up_steps, "step", "steps").text);
    }
    screen_end_row(screen);
}
