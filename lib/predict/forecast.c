#include "predict/forecast.h"

#include <math.h>
#include <stdlib.h>

#include "base/affixes.h"
#include "base/amounts.h"
#include "model/resident.h"

/* Shares of the peak by which the rest has to grow between runs to count as growing. */
#define LEDGER_NOISE 0.001
#define RESIDENT_NOISE 0.02
#define RESIDENT_NOISE_BYTES (1 << 20)
/* The gap of a heap with holes can grow by this much for each byte in it, by chance alone. */
#define HEAP_NOISE 2
/* Of the growth, for real memory. */
#define RESIDENT_MARGIN 0.04
/* By how much the slopes before and after a run may differ on a line. */
#define STEADY_SLOPE 0.15
#define LEAST_TOUCHED_SHARE 0.1

/* Memory that malloc keeps beyond the live blocks.
 *
 * Where a program makes and frees tensors of many sizes, glibc's heap ends up full of holes, and
 * real memory grows about half again as fast as the blocks. Small runs show that share only
 * roughly, so it starts from that figure, as far as they had holes at all, and yields to larger
 * runs. Blocks from 32 MiB on are mapped singly and given back, so the share falls again where most
 * are that large. */

#define ALWAYS_MAPPED_BYTES (32.0 * MIB) /* glibc's DEFAULT_MMAP_THRESHOLD_MAX */
/* A program with fewer kinds of growing blocks leaves holes that the next block fits. */
#define LEAST_KINDS 32
/* Holes can outweigh the blocks around them: a quarter of the bytes in the heap do all the harm. */
#define HOLES_PER_BLOCK 4
/* With PyTorch it was 0.41 to 0.75, and mostly under 0.5. */
#define USUAL_SHARE 0.56
#define LEAST_USUAL_SHARE 0.4
#define LARGEST_SHARE 2
/* Runs that differ by this much count as much as the usual share. */
#define USUAL_WEIGHT (256.0 * MIB)

/* Of the process's growth up to this value, the share that lies in a heap with holes. */
static double exposed_share(const struct alignment *alignment, double value)
{
    double all = 0, in_heap = 0;
    size_t kinds = 0;

    for (size_t i = 0; i < alignment->blocks.count; i++) {
        const struct block_trend *block = &alignment->blocks.items[i];
        double size = trend_at(&block->size, value);

        if (size <= fmax(trend_at(&block->size, 0), 0))
            continue;
        kinds++;
        all += block->count * size;
        in_heap += size < ALWAYS_MAPPED_BYTES ? block->count * size : 0;
    }
    return kinds < LEAST_KINDS ? 0 : fmin(HOLES_PER_BLOCK * in_heap / all, 1);
}

/* From 0, for a heap that was as good as full in this run, to 1 for one with the usual holes. */
static double holeyness(double hole_bytes, double exposed_bytes)
{
    double usual = LEAST_USUAL_SHARE * exposed_bytes;

    return hole_bytes < usual ? hole_bytes / usual : 1;
}

/* Bytes kept for each exposed byte, given how both grew from the smallest run to the largest. */
static double kept_share(double gap_growth, double exposed_growth, double holeyness)
{
    double exposed = fmax(exposed_growth, 0);
    double kept = fmin(fmax(gap_growth, 0), LARGEST_SHARE * exposed);
    double weight = USUAL_WEIGHT * USUAL_WEIGHT;

    /* Least squares through this point and the usual one. */
    return (kept * exposed + holeyness * USUAL_SHARE * weight) / (exposed * exposed + weight);
}

/* ---- The forecast */

static const struct trial *largest_of(const struct fitted_runs *basis)
{
    return basis->trials[basis->count - 1];
}

static const struct part *part_like(const struct trial *trial, const struct part *part)
{
    for (size_t i = 0; i < trial->profile->parts.count; i++) {
        if (trial->profile->parts.items[i].identity == part->identity)
            return &trial->profile->parts.items[i];
    }
    return NULL;
}

static struct lineage lineage_of(const struct fitted_runs *basis, const struct part *part)
{
    struct lineage lineage = {0};
    size_t first = basis->count;

    while (first && part_like(basis->trials[first - 1], part))
        first--;
    for (size_t i = first; i < basis->count; i++) {
        lineage.values[lineage.count] = basis->trials[i]->number;
        lineage.parts[lineage.count++] = part_like(basis->trials[i], part);
    }
    return lineage;
}

static void fit_parts(struct forecast *forecast, const char *space)
{
    const struct profile *profile = largest_of(&forecast->basis)->profile;
    bool sizes_are_rounded = device_named_by(space) != NO_DEVICE || starts_with(space, "tf:");

    for (size_t i = 0; i < profile->parts.count; i++) {
        struct lineage lineage = lineage_of(&forecast->basis, &profile->parts.items[i]);
        if (lineage.count < 2)
            continue;

        struct alignment alignment = align(&lineage, sizes_are_rounded);
        ARRAY_PUSH(forecast->parts, (struct fitted_part){&profile->parts.items[i], alignment});
        forecast->instants += alignment.instants;
        forecast->aligned += alignment.aligned;
        forecast->bends |= alignment.leeway.bend > 0;
    }
}

static const struct instant_trend *highest_at(const struct alignment *alignment, double value)
{
    const struct instant_trend *highest = alignment->trends.items;
    double most = -INFINITY;

    for (size_t i = 0; i < alignment->trends.count; i++) {
        const struct instant_trend *instant = &alignment->trends.items[i];
        double bytes = trend_at(&instant->trend, value) + trend_margin_at(&instant->trend, value);

        if (bytes > most && value >= instant->from) {
            most = bytes;
            highest = instant;
        }
    }
    return highest;
}

static struct estimate estimate_of_part(const struct forecast *forecast,
                                        const struct alignment *alignment, double value)
{
    const struct instant_trend *highest = highest_at(alignment, value);
    const struct profile *profile = largest_of(&forecast->basis)->profile;
    struct estimate estimate = {
        .ledger_bytes = trend_at(&highest->trend, value),
        .margin_bytes = trend_margin_at(&highest->trend, value),
        .trend = highest->trend,
        .phase = highest->phase == NO_PHASE ? NULL : &profile->phases.items[highest->phase],
        .processes = 1,
    };

    if (forecast->is_resident) {
        double growth = fmax(estimate.ledger_bytes - highest->trend.base, 0);
        estimate.exposed_bytes = growth * exposed_share(alignment, value);
        estimate.margin_bytes = growth * RESIDENT_MARGIN;
    }
    return estimate;
}

/* The processes that shared a machine or a card with this one when it started. */
static struct estimate estimate_of_company(const struct forecast *forecast,
                                           const struct estimate *each, const struct part *part)
{
    struct estimate sum = {0};
    double fullest = -INFINITY;

    for (size_t i = 0; i < forecast->parts.count; i++) {
        const struct part *other = forecast->parts.items[i].part;

        if (other != part && (other->place != part->place || other->start_us > part->start_us ||
                              other->end_us <= part->start_us))
            continue;
        sum.ledger_bytes += each[i].ledger_bytes;
        sum.exposed_bytes += each[i].exposed_bytes;
        sum.margin_bytes += each[i].margin_bytes;
        sum.processes++;
        if (each[i].ledger_bytes > fullest) {
            fullest = each[i].ledger_bytes;
            sum.trend = each[i].trend;
            sum.phase = each[i].phase;
        }
    }
    sum.kept_bytes = forecast->kept_share * sum.exposed_bytes;
    sum.bytes = sum.ledger_bytes + sum.kept_bytes + sum.margin_bytes;
    return sum;
}

struct estimate forecast_at(const struct forecast *forecast, double value)
{
    struct estimate *each = must_calloc(forecast->parts.count + 1, sizeof(*each)), most = {0};

    for (size_t i = 0; i < forecast->parts.count; i++)
        each[i] = estimate_of_part(forecast, &forecast->parts.items[i].alignment, value);
    for (size_t i = 0; i < forecast->parts.count; i++) {
        struct estimate sum = estimate_of_company(forecast, each, forecast->parts.items[i].part);
        if (sum.bytes > most.bytes)
            most = sum;
    }
    free(each);
    most.rest_bytes = trend_at(&forecast->rest, value);
    most.margin_bytes += trend_margin_at(&forecast->rest, value);
    if (forecast->rest.slope < 0) /* untouched blocks need none */
        most.margin_bytes =
            fmax(most.margin_bytes + RESIDENT_MARGIN * forecast->rest.slope * value, 0);
    most.bytes = most.ledger_bytes + most.kept_bytes + most.rest_bytes + most.margin_bytes;
    return most;
}

/* What a run measured beyond the forecast so far. Its share of mapped files depends on what else
 * was running, so each run counts with the most that any had. */
static double gap_in(const struct forecast *forecast, const struct trial *trial)
{
    struct estimate estimate = forecast_at(forecast, trial->number);
    double files = 0;

    for (size_t i = 0; i < forecast->basis.count; i++)
        files = fmax(files, (double)forecast->basis.trials[i]->file_bytes);
    return (double)trial->peak_bytes - (double)trial->file_bytes + files - estimate.ledger_bytes -
           estimate.kept_bytes;
}

static double gap_slope(const struct forecast *forecast, const struct trial *small,
                        const struct trial *large)
{
    return (gap_in(forecast, large) - gap_in(forecast, small)) / (large->number - small->number);
}

/* A gap also shrinks while the blocks rise beneath a peak that something else sets, and that does
 * not last. It lasts if a steady part of the blocks is never touched. */
static bool leaves_blocks_untouched(const struct forecast *forecast)
{
    if (!forecast->is_resident || forecast->basis.count < 3)
        return false;

    const struct trial *const *runs = forecast->basis.trials + forecast->basis.count - 3;
    double early = gap_slope(forecast, runs[0], runs[1]);
    double late = gap_slope(forecast, runs[1], runs[2]);
    double blocks = forecast_at(forecast, runs[2]->number).ledger_bytes;
    double block_slope = (blocks - forecast_at(forecast, runs[1]->number).ledger_bytes) /
                         (runs[2]->number - runs[1]->number);

    return fabs(late - early) < -STEADY_SLOPE * late &&
           block_slope + late > LEAST_TOUCHED_SHARE * block_slope &&
           (double)(runs[2]->peak_bytes - runs[2]->file_bytes) < blocks;
}

static struct trend rest_between(const struct forecast *forecast, const struct trial *small,
                                 const struct trial *large, double noise, double margin)
{
    double gap = gap_in(forecast, large), growth = gap - gap_in(forecast, small);
    struct trend rest = {.power = 2, .margin = margin, .last_x = large->number};

    if (growth > noise || (growth < -noise && leaves_blocks_untouched(forecast)))
        rest.slope = gap_slope(forecast, small, large);
    rest.base = gap - rest.slope * large->number;
    return rest;
}

/* Single samples are noisy. The fuller a run, the more it tells of a still fuller one. */
static double usual_gap(const struct forecast *forecast)
{
    double sum = 0, weights = 0;

    for (size_t i = 0; i < forecast->basis.count; i++) {
        const struct trial *trial = forecast->basis.trials[i];
        double weight = pow((double)trial->peak_bytes + 1, 2);

        sum += weight * gap_in(forecast, trial);
        weights += weight;
    }
    return sum / weights;
}

static void fit_real_memory(struct forecast *forecast)
{
    const struct trial *small = forecast->basis.trials[0], *large = largest_of(&forecast->basis);
    double most_exposed = forecast_at(forecast, large->number).exposed_bytes;
    double exposed = most_exposed - forecast_at(forecast, small->number).exposed_bytes;
    double holes = holeyness((double)large->hole_bytes, most_exposed);
    double noise = RESIDENT_NOISE * (double)large->peak_bytes + RESIDENT_NOISE_BYTES +
                   HEAP_NOISE * holes * fmax(exposed, 0);

    forecast->kept_share =
        kept_share(gap_in(forecast, large) - gap_in(forecast, small), exposed, holes);
    forecast->rest = rest_between(forecast, small, large, noise, RESIDENT_MARGIN);
    if (forecast->rest.slope == 0)
        forecast->rest.base = usual_gap(forecast);
}

struct forecast forecast_from(const struct fitted_runs *basis, const char *space)
{
    struct forecast forecast = {.basis = *basis, .is_resident = strcmp(space, RESIDENT_SPACE) == 0};
    const struct trial *large = largest_of(basis);

    fit_parts(&forecast, space);
    if (forecast.is_resident)
        fit_real_memory(&forecast);
    else
        forecast.rest = rest_between(&forecast, basis->trials[basis->count - 2], large,
                                     LEDGER_NOISE * (double)large->peak_bytes, 0);
    return forecast;
}

void forecast_clear(struct forecast *forecast)
{
    for (size_t i = 0; i < forecast->parts.count; i++)
        alignment_clear(&forecast->parts.items[i].alignment);
    free(forecast->parts.items);
    *forecast = (struct forecast){0};
}
