#include "outputs.h"
#include "site_views.h"

static bool is_wanted(const struct options *options)
{
    return !options->json && (options->by || options->request.lines_of);
}

static enum exit_status show(const struct options *options, const struct run *run)
{
    print_title(run);
    return print_site_views(options, run->model) ? STATUS_DONE : STATUS_FAILED;
}

const struct output sites_output = {.option = "--by", .is_wanted = is_wanted, .show_each = show};
