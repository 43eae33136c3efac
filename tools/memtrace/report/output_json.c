#include "outputs.h"
#include "text/complain.h"
#include "view/json/json.h"

/* Of the run at hand, or NULL. */
static struct json_store *store;

static bool is_wanted(const struct options *options)
{
    return options->json;
}

static void store_part(void *context, const struct model *part)
{
    json_store_add(context, part);
}

/* Each trace's processes are written out as it is read, so that they need not all stay in memory.
 */
static enum exit_status prepare(const struct options *options, size_t index,
                                struct reading *reading)
{
    (void)options;
    (void)index;
    if (reading->abridges) {
        reading->see_part = store_part;
        reading->context = store = json_store_new();
    }
    return STATUS_DONE;
}

static enum exit_status show(const struct options *options, const struct run *run)
{
    int error = print_json(stdout, run->model, store);

    (void)options;
    if (error)
        complain("cannot keep the JSON in a temporary file: %s; set TMPDIR", strerror(error));
    return error ? STATUS_FAILED : STATUS_DONE;
}

static void clean_up(void)
{
    json_store_free(store);
    store = NULL;
}

const struct output json_output = {
    .is_wanted = is_wanted,
    .before_each = prepare,
    .show_each = show,
    .after_each = clean_up,
    .one_run_option = "--json",
    .takes_abridged = true,
};
