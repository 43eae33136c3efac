#include "view/sections.h"

void add_roles(struct summary *summary)
{
    (void)summary;
}

struct phrase steps_phrase(const struct process_model *process)
{
    if (!process->step_count)
        return (struct phrase){"no steps"};
    return show_amount(process->step_count, "marked step", "marked steps");
}
