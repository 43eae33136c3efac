#include "analysis/steps/beats.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_SLOTS 256
#define MOST_SLOTS 4096
#define MOST_CREDIT 8
#define BEATS_OF_A_RATE 5
#define LEAST_SHARE 0.03 /* of the lane's events, bytes or time */
#define AMPLE_SHARE 0.25

/* A loop that turns more often than this is an inner one, and listing its turns would make the
 * report's memory follow the events. */
#define FREE_STEPS 20000
#define MICROS_OF_A_STEP 1000

/* One that leaks is worth more memory, if the lane has no other. */
#define MOST_LEAKING_STEPS 250000
#define LEAKING_ANCHORS 2
#define LEAST_LEAK 16

/* Beats that recur about equally often, to half a power of two, compete with each other. */
static unsigned rate_of(const struct beat *beat)
{
    uint64_t square = (uint64_t)beat->steady * beat->steady;

    return 2 * (unsigned)(64 - __builtin_clzll(square)) + !!(beat->sign & SIGN_WEAK);
}

static double share_between(uint64_t first, uint64_t last, uint64_t whole)
{
    return whole ? (double)(last - first) / (double)whole : 0;
}

/* The part of the lane so far over which the beat has lasted. */
static double share_of(const struct beat_search *search, const struct beat *beat)
{
    const struct lane_place *first = &beat->first, *last = &beat->last;
    double events = share_between(first->events, last->events, search->lane.events);
    double bytes = share_between(first->bytes, last->bytes, search->lane.bytes);
    double time = share_between(first->time_us, last->time_us, search->now_us - search->first_us);
    bool is_slow = (last->time_us - first->time_us) / beat->count >= MICROS_OF_A_STEP;

    return fmax(fmax(events, bytes), is_slow ? time : 0);
}

/* The more of the lane it covers and the more exactly it recurs, the better. One odd gap costs
 * nothing: the signs that come early in a step have the warm-up in their first. */
static double merit_of(const struct beat_search *search, const struct beat *beat)
{
    double share = share_of(search, beat), gaps = beat->count - 2;

    return fmin(share, AMPLE_SHARE) *
           (fmin(beat->exact + 1.0, gaps) + fmin(beat->steady + 1.0, gaps)) / gaps;
}

static bool is_better(const struct beat_search *search, const struct beat *a, const struct beat *b)
{
    double merit_a = merit_of(search, a), merit_b = merit_of(search, b);

    return merit_a != merit_b ? merit_a > merit_b : a->first.events < b->first.events;
}

static void offer(struct beat_search *search, const struct beat *beat)
{
    struct beat *worst = NULL;
    size_t rivals = 0;

    if (!beat->steady || 3 * (uint64_t)beat->steady < beat->count ||
        share_of(search, beat) < LEAST_SHARE)
        return;
    for (size_t i = 0; i < search->shortlist.count; i++) {
        struct beat *rival = &search->shortlist.items[i];

        if (rate_of(rival) != rate_of(beat))
            continue;
        rivals++;
        if (!worst || is_better(search, worst, rival))
            worst = rival;
    }
    if (rivals < BEATS_OF_A_RATE)
        ARRAY_PUSH(search->shortlist, *beat);
    else if (is_better(search, beat, worst))
        *worst = *beat;
}

static struct beat *slot_of(const struct beat_search *search, uint64_t sign)
{
    return &search->slots[sign >> 40 & (search->slot_count - 1)];
}

static void grow(struct beat_search *search)
{
    struct beat *old = search->slots;
    size_t old_count = search->slot_count;

    search->slot_count = old_count ? 2 * old_count : LEAST_SLOTS;
    search->slots = must_calloc(search->slot_count, sizeof(struct beat));
    for (size_t i = 0; old && i < old_count; i++) {
        if (old[i].sign)
            *slot_of(search, old[i].sign) = old[i];
    }
    free(old);
}

static inline void recur(struct beat *beat, const struct lane_place *now)
{
    uint64_t gap = now->events - beat->last.events;
    uint64_t low = gap < beat->gap ? gap : beat->gap, high = gap + beat->gap - low;
    bool is_steady = high <= 3 * low;

    beat->count += beat->count < UINT32_MAX;
    beat->steady += is_steady && beat->count < UINT32_MAX;
    beat->exact += high - low <= low / 32 && beat->count < UINT32_MAX;
    beat->credit += beat->credit < MOST_CREDIT ? 1 + is_steady : 0;
    beat->gap = gap;
    beat->last = *now;
}

ALWAYS_INLINE void see_sign(void *viewer, uint64_t sign)
{
    struct beat_search *search = viewer;
    struct lane_place now = {search->lane.events, search->lane.bytes, search->now_us,
                             search->level};
    struct beat *beat = slot_of(search, sign);

    if (beat->sign == sign) {
        recur(beat, &now);
    } else if (beat->credit) {
        beat->credit--;
    } else {
        if (beat->steady)
            offer(search, beat);
        *beat = (struct beat){.sign = sign, .count = 1, .last = now, .first = now};
    }
}

ALWAYS_INLINE void follow(struct beat_search *search, struct lane_event event)
{
    search->now_us = event.time_us;
    search->level += event.made_size - event.freed_size;
    /* A skim forgets the size of an old small block, whose free must not pass for a leak. */
    if (!event.makes)
        search->level -= event.freed_size ? 0 : SMALL_BLOCK;
    if (search->slot_count < MOST_SLOTS && search->slot_count < 4 * (search->lane.events + 1)) {
        if (!search->slots)
            search->first_us = event.time_us;
        grow(search);
    }
    lane_advance(&search->lane, event, see_sign, search);
}

void beat_search_event(struct beat_search *search, const struct event *event)
{
    follow(search, lane_event_of(event));
}

void beat_search_burst(struct beat_search *search, const struct burst *burst)
{
    for (const struct plain_event *at = burst->events; at < burst->events + burst->count; at++) {
        if (at->is_free)
            follow(search, plain_free(at));
        else
            follow(search, plain_make(at));
    }
}

static bool is_listable(const struct beat_search *search, const struct beat *beat)
{
    return beat->count <= FREE_STEPS + (search->now_us - search->first_us) / MICROS_OF_A_STEP &&
           share_of(search, beat) >= LEAST_SHARE;
}

static bool is_long_leak(const struct beat_search *search, const struct beat *beat)
{
    int64_t rise = (int64_t)(beat->last.level - beat->first.level);

    return beat->count <= MOST_LEAKING_STEPS && !(beat->sign & SIGN_WEAK) &&
           beat->exact >= beat->count - beat->count / 8 && share_of(search, beat) >= AMPLE_SHARE &&
           rise >= (int64_t)beat->count * LEAST_LEAK;
}

typedef bool beat_test(const struct beat_search *search, const struct beat *beat);

static struct beat *best_left(const struct beat_search *search, beat_test *passes)
{
    struct beat *best = NULL;

    for (size_t i = 0; i < search->shortlist.count; i++) {
        struct beat *beat = &search->shortlist.items[i];

        if (beat->sign && passes(search, beat) && (!best || is_better(search, beat, best)))
            best = beat;
    }
    return best;
}

static void pick(struct beat_search *search, beat_test *passes, size_t most,
                 struct anchors *anchors)
{
    for (struct beat *beat; anchors->count < most && (beat = best_left(search, passes));) {
        uint64_t sign = anchors->signs[anchors->count++] = beat->sign;

        /* One that lost its slot and came back may be listed twice. */
        for (size_t i = 0; i < search->shortlist.count; i++) {
            if (search->shortlist.items[i].sign == sign)
                search->shortlist.items[i].sign = 0;
        }
    }
}

struct anchors beat_search_end(struct beat_search *search)
{
    struct anchors anchors = {0};

    for (size_t i = 0; i < search->slot_count; i++)
        offer(search, &search->slots[i]);

    const struct beat *best = best_left(search, is_listable);
    if (!best || !best->exact || share_of(search, best) < AMPLE_SHARE)
        pick(search, is_long_leak, LEAKING_ANCHORS, &anchors);
    pick(search, is_listable, MOST_ANCHORS, &anchors);
    free(search->slots);
    free(search->shortlist.items);
    return anchors;
}
