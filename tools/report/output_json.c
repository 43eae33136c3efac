#include "outputs.h"
#include "view/json.h"

static bool is_wanted(const struct options *options)
{
    return options->json;
}

static enum exit_status show(const struct options *options, const struct run *run)
{
    (void)options;
    print_json(stdout, run->model);
    return STATUS_DONE;
}

const struct output json_output = {
    .option = "--json",
    .is_wanted = is_wanted,
    .show_each = show,
    .takes_one_run = true,
};
