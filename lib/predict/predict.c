/* Finds the largest value that fits, from the forecast and from what was really seen. */
#include <math.h>
#include <stdlib.h>

#include "predict/sweep.h"

#define LARGEST_VALUE (UINT64_C(1) << 48)
#define FARTHEST_DIP 3
#define DIP_PROBES 50

struct trials {
    ARRAY(const struct trial *) list;
};

bool trial_fits(const struct trial *trial, const struct limit *limit)
{
    return trial->is_ok && trial->peak_bytes <= limit_room(limit);
}

static int by_number(const void *left, const void *right)
{
    double a = (*(const struct trial *const *)left)->number;
    double b = (*(const struct trial *const *)right)->number;

    return (a > b) - (a < b);
}

static struct trials with_numbers(const struct sweep *sweep)
{
    struct trials trials = {0};

    for (size_t i = 0; i < sweep->trials.count; i++) {
        if (sweep->trials.items[i]->is_number)
            ARRAY_PUSH(trials.list, sweep->trials.items[i]);
    }
    for (size_t i = 0; i < sweep->checks.count; i++)
        ARRAY_PUSH(trials.list, sweep->checks.items[i]);
    if (trials.list.count)
        qsort(trials.list.items, trials.list.count, sizeof(struct trial *), by_number);
    return trials;
}

/* What lies outside the space grows with it, so the fullest run tells most. */
static struct limit limit_of(const struct sweep *sweep)
{
    const struct trial *fullest = NULL;

    if (sweep->given_limit.source)
        return sweep->given_limit;
    for (size_t i = 0; i < sweep->trials.count; i++) {
        const struct trial *trial = sweep->trials.items[i];
        if (trial->is_ok && (!fullest || trial->peak_bytes > fullest->peak_bytes))
            fullest = trial;
    }
    return fullest ? fullest->limit : (struct limit){0};
}

/* A given limit may be another machine's, and then a lack of memory on this one says nothing. */
static bool is_too_large(const struct trial *trial, const struct limit *limit)
{
    if (limit->source == LIMIT_NONE)
        return false;
    if (is_known(trial->peak_bytes) && trial->peak_bytes > limit_room(limit))
        return true;
    return trial->ran_out_of_memory &&
           (limit->source != LIMIT_GIVEN || limit->bytes <= trial->limit.bytes);
}

/* The good runs that lie nearest to where the limit is crossed. */
static struct basis basis_of(const struct trials *trials, const struct limit *limit)
{
    struct basis basis = {0};

    for (size_t i = 0; i < trials->list.count; i++) {
        const struct trial *trial = trials->list.items[i];
        const struct trial *last = basis.count ? basis.trials[basis.count - 1] : NULL;

        if (!trial->is_ok || (last && last->number == trial->number))
            continue;
        if (basis.count >= 3 && is_too_large(last, limit))
            break;
        if (basis.count == MOST_POINTS)
            memmove(basis.trials, basis.trials + 1, --basis.count * sizeof(struct trial *));
        basis.trials[basis.count++] = trial;
    }
    return basis;
}

static bool is_predicted_to_fit(const struct prediction *prediction, uint64_t value)
{
    double bytes = forecast_at(&prediction->forecast, (double)value).bytes;
    return round(bytes) <= (double)limit_room(&prediction->limit);
}

/* `fits` is known to fit, or is 0. The result is below `end`. */
static uint64_t search(const struct prediction *prediction, uint64_t fits, uint64_t end)
{
    while (2 * fits + 1 < end && is_predicted_to_fit(prediction, 2 * fits + 1))
        fits = 2 * fits + 1;
    if (2 * fits + 1 < end)
        end = 2 * fits + 1;
    while (fits + 1 < end) {
        uint64_t middle = fits + (end - fits) / 2;
        if (is_predicted_to_fit(prediction, middle))
            fits = middle;
        else
            end = middle;
    }
    return fits;
}

/* Real memory falls where blocks become large enough to be mapped, so a larger value may fit again.
 */
static uint64_t search_past_dips(const struct prediction *prediction, uint64_t fits, uint64_t end)
{
    fits = search(prediction, fits, end);
    if (!prediction->forecast.is_resident)
        return fits;
    for (uint64_t value = FARTHEST_DIP * fits; value > fits; value -= value / DIP_PROBES + 1) {
        if (value < end && is_predicted_to_fit(prediction, value))
            return search(prediction, value, end);
    }
    return fits;
}

static enum outlook find_largest_fit(struct prediction *prediction, const struct trials *trials)
{
    const struct trial *too_large = NULL;
    uint64_t fits = 0;

    for (size_t i = 0; i < trials->list.count; i++) {
        const struct trial *trial = trials->list.items[i];

        if (trial_fits(trial, &prediction->limit)) {
            fits = (uint64_t)trial->number;
            too_large = NULL;
        } else if (!too_large && is_too_large(trial, &prediction->limit)) {
            too_large = trial;
        }
    }

    uint64_t end = too_large ? (uint64_t)ceil(too_large->number) : LARGEST_VALUE;
    prediction->largest_fit = search_past_dips(prediction, fits, end);
    if (prediction->largest_fit + 1 == LARGEST_VALUE)
        return OUTLOOK_NO_GROWTH;
    if (too_large && prediction->largest_fit + 1 == end && is_predicted_to_fit(prediction, end))
        prediction->bound = too_large;
    return prediction->largest_fit ? OUTLOOK_FITS : OUTLOOK_NOTHING_FITS;
}

static enum outlook predict(struct prediction *prediction, const struct trials *trials,
                            const char *space)
{
    struct basis basis = basis_of(trials, &prediction->limit);

    if (!trials->list.count)
        return OUTLOOK_NOT_NUMBERS;
    if (basis.count < 2)
        return OUTLOOK_TOO_FEW_RUNS;
    prediction->forecast = forecast_from(&basis, space);
    if (prediction->limit.source == LIMIT_NONE)
        return OUTLOOK_NO_LIMIT;

    enum outlook outlook = find_largest_fit(prediction, trials);
    prediction->at_fit = forecast_at(&prediction->forecast, (double)prediction->largest_fit);
    prediction->at_largest_run =
        forecast_at(&prediction->forecast, basis.trials[basis.count - 1]->number);
    return outlook;
}

void sweep_predict(struct sweep *sweep)
{
    struct trials trials = with_numbers(sweep);

    forecast_clear(&sweep->prediction.forecast);
    sweep->prediction = (struct prediction){.limit = limit_of(sweep)};
    sweep->prediction.outlook = predict(&sweep->prediction, &trials, sweep->space);
    free(trials.list.items);
}

const struct trial *sweep_proof(const struct sweep *sweep)
{
    struct trials trials = with_numbers(sweep);
    const struct trial *proof = NULL;

    for (size_t i = 0; sweep->prediction.outlook == OUTLOOK_FITS && i < trials.list.count; i++) {
        if (trials.list.items[i]->number == (double)sweep->prediction.largest_fit)
            proof = trials.list.items[i];
    }
    free(trials.list.items);
    return proof;
}

void sweep_clear(struct sweep *sweep)
{
    forecast_clear(&sweep->prediction.forecast);
    for (size_t i = 0; i < sweep->trials.count; i++)
        trial_free(sweep->trials.items[i]);
    for (size_t i = 0; i < sweep->checks.count; i++)
        trial_free(sweep->checks.items[i]);
    free(sweep->trials.items);
    free(sweep->checks.items);
}
