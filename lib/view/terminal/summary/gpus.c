/* The summary's sentences on the job's GPUs: one that several processes share, or else the fullest.
 */
#include <inttypes.h>

#include "base/number_list.h"
#include "text/site_text.h"
#include "view/terminal/summary/sections.h"

#define SHORT_UUID 12 /* GPU-1a2b3c4d */

/* Such as "ranks 0-3" or "4 processes". A GPU is secondary for a process that also has one that
 * fewer processes use. */
static struct phrase users_phrase(const struct run_gpu *gpu, bool only_secondary)
{
    struct number_list ranks = {.most_columns = LIST_COLUMNS};
    size_t count = 0;

    for (size_t i = 0; i < gpu->users.count; i++) {
        const struct gpu_user *user = &gpu->users.items[i];

        if (only_secondary && !user->is_secondary)
            continue;
        count++;
        if (user->rank != NO_RANK)
            number_list_add(&ranks, (uint64_t)user->rank);
    }
    if (ranks.count < count && ranks.count < 2)
        return show_amount(count, "process", "processes");
    return phrase_format("rank%s %s", ranks.count > 1 ? "s" : "", number_list_text(&ranks));
}

static void add_gpu_name(struct screen *screen, const struct run_model *run,
                         const struct run_gpu *gpu)
{
    char uuid[SHORT_UUID + 1] = "";
    const struct gpu_user *first = &gpu->users.items[0];
    bool same_ordinal = true;

    strncat(uuid, gpu->uuid, SHORT_UUID);
    for (size_t i = 1; i < gpu->users.count; i++)
        same_ordinal &= gpu->users.items[i].ordinal == first->ordinal;
    screen_add(screen, "%s", phrase_of(uuid, SHORT_UUID).text);
    if (same_ordinal)
        screen_add(screen, " (cuda:%" PRIu32 ")", first->ordinal);
    if (run->nodes.count > 1)
        screen_add(screen, " on %s", host_phrase(gpu->host, NAME_COLUMNS).text);
}

static void add_gpu_use(struct screen *screen, const struct run_gpu *gpu)
{
    screen_add(screen, "%s", show_bytes(gpu->peak_bytes).text);
    if (is_known(gpu->capacity_bytes))
        screen_add(screen, " of its %s", show_bytes(gpu->capacity_bytes).text);
}

static void add_shared_gpu(struct screen *screen, const struct run_model *run,
                           struct shared_gpu shared)
{
    const struct site *site = &shared.culprit->first_site;

    screen_add(screen, "! ");
    add_gpu_name(screen, run, shared.gpu);
    screen_add(screen, " is shared by %s, which together used ",
               users_phrase(shared.gpu, false).text);
    add_gpu_use(screen, shared.gpu);
    screen_add(screen, ".");
    if (shared.secondary_bytes)
        screen_add(screen, " Up to %s came from %s, despite having another GPU.",
                   show_bytes(shared.secondary_bytes).text, users_phrase(shared.gpu, true).text);
    screen_end_paragraph(screen, 2, 3);
    if (site_is_known(site)) {
        struct phrase who = shared.culprit->rank == NO_RANK
                                ? phrase_format("  Process %" PRIu32, shared.culprit->pid)
                                : phrase_format("  Rank %" PRId64, shared.culprit->rank);
        screen_add(screen, "%s first used it at %s", who.text,
                   site_with_source(site, screen_columns() - 18 - text_width(who.text)).text);
        screen_end_row(screen);
    }
    if (shared.secondary_bytes) {
        screen_add(screen, "  Try torch.cuda.set_device(local_rank) before any CUDA call, and "
                           "torch.load(map_location=\"cpu\").");
        screen_end_paragraph(screen, 2, 1);
    }
}

bool shows_gpus(const struct summary *summary)
{
    const struct model *model = summary->model;

    if (model->some_spaces && !summary->focus->main.process->devices.count)
        return false;
    return most_shared_gpu(&model->run).gpu ||
           (model->run.gpus.count > 1 && summary->focus->ranks.list.count > 1);
}

void add_gpus(struct summary *summary)
{
    const struct run_model *run = &summary->model->run;
    struct screen *screen = &summary->screen;
    struct shared_gpu shared = most_shared_gpu(run);

    if (shared.gpu) {
        add_shared_gpu(screen, run, shared);
        return;
    }
    const struct run_gpu *gpu = fullest_gpu(run);
    screen_add(screen, "The fullest of %s GPUs is ", show_count(run->gpus.count).text);
    add_gpu_name(screen, run, gpu);
    screen_add(screen, ", where %s used ", users_phrase(gpu, false).text);
    add_gpu_use(screen, gpu);
    screen_add(screen, ".");
    screen_end_paragraph(screen, 2, 2);
}
