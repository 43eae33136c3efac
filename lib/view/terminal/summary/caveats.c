/* What to keep in mind while reading the summary: filters, missing events, blind spots, the clock.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "text/coverage.h"
#include "view/terminal/summary/sections.h"

static void add_scope(struct screen *screen, const struct scope *scope,
                      const struct process_model *lead)
{
    if (scope_is_whole(scope))
        return;
    screen_add(screen, "Only blocks");
    if (scope->min_size)
        screen_add(screen, " of %s or more", show_bytes(scope->min_size).text);
    if (scope->some_steps && lead->steps.count) {
        uint32_t first = lead->steps.items[0].index;
        uint32_t last = lead->steps.items[lead->steps.count - 1].index;
        if (first == last)
            screen_add(screen, " made in step %" PRIu32, first);
        else
            screen_add(screen, " made in steps %" PRIu32 " to %" PRIu32, first, last);
    }
    screen_add(screen, " are counted%s.",
               scope->some_steps ? "; peaks and floors include older blocks" : "");
    screen_end_paragraph(screen, 2, 2);
}

static void add_clock(struct screen *screen, const struct model *model, const struct lag *lag)
{
    if (lag->answered) {
        screen_add(screen, "The GPU ran %s behind the host at the median, and %s at most. ",
                   show_duration(lag->median_us).text, show_duration(lag->largest_us).text);
    } else if (lag->marks || model->on_gpu_clock) {
        screen_add(screen, "This process has no GPU times. ");
    } else {
        return;
    }
    if (!model->on_gpu_clock) {
        screen_add(screen, "This is the host's clock.");
        screen_end_paragraph(screen, 2, 2);
        return;
    }
    screen_add(screen, "Steps and the levels of cuda:N are on the GPU's clock; all else is on the "
                       "host's");
    if (lag->answered < lag->marks) {
        screen_add(screen, ", and so are the marks that got no GPU time (%s of %s)",
                   show_count(lag->marks - lag->answered).text, show_count(lag->marks).text);
    }
    screen_add(screen, ".");
    screen_end_paragraph(screen, 2, 3);
}

/* What the hooks could not see. The lead's come first. */
static void add_notices(struct summary *summary)
{
    const struct model *model = summary->model;
    const struct process_model *lead = summary->focus->lead.process;
    struct screen *screen = &summary->screen;
    struct names notices = {0};

    for (size_t i = 0; i <= model->processes.count; i++) {
        const struct process_model *process = i ? &model->processes.items[i - 1] : lead;
        for (size_t j = 0; j < process->notices.count; j++)
            names_index(&notices, process->notices.items[j]);
    }
    size_t count = notices.texts.count, room = summary->room.notices;
    for (size_t i = 0; i < count && i < room; i++) {
        char *text = text_escaped(notices.texts.items[i]);
        screen_add(screen, "Note: %s", text);
        screen_end_paragraph(screen, 2, 3);
        free(text);
    }
    if (count > room) {
        screen_add(screen, "Note: see the warnings for %s.",
                   show_amount(count - room, "more note", "more notes").text);
        screen_end_row(screen);
    }
    names_clear(&notices);
}

static const char *first_loss(const struct model *model)
{
    for (size_t i = 0; i < model->warnings.count; i++) {
        if (!is_notice(model, model->warnings.items[i]))
            return model->warnings.items[i];
    }
    return "";
}

void add_caveats(struct summary *summary)
{
    const struct model *model = summary->model;
    const char *note = coverage_note(model);
    struct screen *screen = &summary->screen;

    add_scope(screen, &model->scope, summary->focus->lead.process);
    if (!model->complete) {
        char *first = text_escaped(first_loss(model));
        screen_add(screen, "! Incomplete: %s", first);
        free(first);
        screen_end_paragraph(screen, 2, 2);
    }
    if (note) {
        if (model->wrapped) {
            screen_add(screen, "The ring has wrapped: the first %s of events are gone. ",
                       show_duration(model->kept_from_us).text);
        }
        screen_add(screen, "%s", note);
        screen_end_paragraph(screen, 2, 3);
    }
    add_notices(summary);
    add_clock(screen, model, &summary->focus->lead.process->lag);
}
