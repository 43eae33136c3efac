#include "outputs.h"
#include "view/summary.h"

static enum exit_status show(const struct options *options, const struct run *run)
{
    (void)options;
    print_title(run);
    print_summary(stdout, run->model, run->path);
    return STATUS_DONE;
}

const struct output summary_output = {.show_each = show};
