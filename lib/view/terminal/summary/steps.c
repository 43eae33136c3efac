/* The summary's words on steps, and on what the tensors at the peak are for. */
#include "view/terminal/summary/sections.h"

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
    screen_add(screen, "%sA typical step took %s", summary->room.no_charts ? "" : "  ",
               show_duration(timing->median_us).text);
    if (timing->samples_per_second > 0)
        screen_add(screen, " (%s samples/s)", rate_phrase(timing->samples_per_second).text);
    if (timing->low_us != timing->high_us) {
        screen_add(screen, "; 80%% of steps took %s to %s", show_duration(timing->low_us).text,
                   show_duration(timing->high_us).text);
    }
    screen_add(screen, ".");
    if (timing->warm_up_steps) {
        screen_add(screen, " %s took %s.",
                   show_amount(timing->warm_up_steps, "warm-up step", "warm-up steps").text,
                   show_duration(timing->warm_up_us).text);
    }
    screen_end_paragraph(screen, 2, 2);
}
