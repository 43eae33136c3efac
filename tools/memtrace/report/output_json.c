#include "outputs.h"
#include "view/json/json.h"

struct json_state {
    struct json_store *store; /* of the current run, or NULL */
};

static bool is_wanted(const struct report_options *options)
{
    return options->json;
}

static void store_part(void *context, const struct model *part)
{
    json_store_add(context, part);
}

/* Each trace's processes go to a temporary file as soon as they are read, so that a run with many
 * ranks need not fit in memory. */
static enum exit_status prepare(const struct output_context *context, size_t index,
                                struct reading *reading)
{
    struct json_state *state = context->state;

    (void)index;
    if (reading->abridges) {
        reading->see_part = store_part;
        reading->context = state->store = json_store_new();
    }
    return STATUS_DONE;
}

static enum exit_status show(const struct output_context *context, const struct shown_run *run)
{
    struct json_state *state = context->state;
    int error = print_json(stdout, run->model, state->store);

    if (error)
        complain("cannot write the temporary file that the JSON needs: %s; set TMPDIR to a "
                 "writable folder with free space",
                 strerror(error));
    return error ? STATUS_FAILED : STATUS_DONE;
}

static void clean_up(const struct output_context *context)
{
    struct json_state *state = context->state;

    json_store_free(state->store);
    state->store = NULL;
}

const struct output json_output = {
    .is_wanted = is_wanted,
    .state_size = sizeof(struct json_state),
    .before_each = prepare,
    .show_each = show,
    .after_each = clean_up,
    .one_run_option = "--json",
    .takes_abridged = true,
};
