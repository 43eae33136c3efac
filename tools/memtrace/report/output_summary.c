#include "outputs.h"
#include "view/terminal/summary/summary.h"
#include "view/terminal/tables.h"

static struct screen runs_table;

static enum exit_status show(const struct options *options, const struct run *run)
{
    (void)options;
    print_title(run);
    print_summary(stdout, run->model, run->path);
    runs_table_add(&runs_table, run->number, run->title, run->model);
    return STATUS_DONE;
}

static void compare_runs(void)
{
    runs_table_finish(&runs_table, stdout);
}

const struct output summary_output = {
    .show_each = show,
    .after_all = compare_runs,
    .takes_abridged = true,
};
