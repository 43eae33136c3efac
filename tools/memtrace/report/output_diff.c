/* --diff. With --json it only fills in the model. */
#include <stdlib.h>

#include "outputs.h"
#include "text/complain.h"
#include "view/terminal/fitted.h"
#include "view/terminal/tables.h"

static struct model *base;
static struct difference *difference; /* of the run at hand */

static bool is_wanted(const struct options *options)
{
    return options->diff_base;
}

/* Pids and spaces are not chosen in the base: it has other pids, and may lack a space. */
static enum exit_status read_base(const struct options *options, size_t number,
                                  struct reading *reading)
{
    const struct request *request = &options->request;
    struct reading of_base = {
        .request = {.scope = request->scope,
                    .step_at = request->step_at,
                    .gpu_clock = request->gpu_clock},
        .selection.ranks = options->selection.ranks,
        .abridges = true,
    };
    char *error = NULL;

    (void)number;
    (void)reading;
    if (base)
        return STATUS_DONE;
    base = read_newest_run(options->diff_base, &of_base, &error);
    if (base)
        complain_of_warnings(options->diff_base, &base->warnings);
    if (!base)
        complain("--diff: %s", error);
    free(error);
    return base ? STATUS_DONE : STATUS_FAILED;
}

static enum exit_status show(const struct options *options, const struct run *run)
{
    difference = difference_between(base, run->model, &options->selection);
    if (options->json) {
        run->model->difference = difference;
    } else {
        FILE *out = fitted_stream(stdout);

        print_title(run);
        print_difference(out, difference, options->diff_base, run->title, run->model->some_spaces);
        fclose(out);
    }
    return STATUS_DONE;
}

static void forget_difference(void)
{
    difference_free(difference);
    difference = NULL;
}

static void forget_base(void)
{
    if (base)
        model_free(base);
    base = NULL;
}

const struct output diff_output = {
    .is_wanted = is_wanted,
    .before_each = read_base,
    .show_each = show,
    .after_each = forget_difference,
    .after_all = forget_base,
    .runs_first = true,
    .takes_abridged = true,
};
