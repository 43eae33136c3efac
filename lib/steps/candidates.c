#include "steps/candidates.h"

#include <math.h>
#include <stdlib.h>

#include "base/amounts.h"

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
    uint64_t square = (uint64_t)beat->pulse.steady * beat->pulse.steady;

    return 2 * (unsigned)(64 - __builtin_clzll(square)) +
           !!(beat->pulse.signature & SIGNATURE_WEAK);
}

static double share_between(uint64_t first, uint64_t last, uint64_t whole)
{
    return whole ? (double)(last - first) / (double)whole : 0;
}

/* The part of the lane so far over which the beat has lasted. */
static double share_of(const struct beat_search *search, const struct beat *beat)
{
    const struct event_group_place *first = &beat->first, *last = &beat->pulse.last;
    double events = share_between(first->events, last->events, search->now.events);
    double bytes = share_between(first->bytes, last->bytes, search->now.bytes);
    double time =
        share_between(first->time_us, last->time_us, search->now.time_us - search->first_us);
    bool is_slow = (last->time_us - first->time_us) / beat->pulse.count >= MICROS_OF_A_STEP;

    return fmax(fmax(events, bytes), is_slow ? time : 0);
}

/* The more of the lane it covers and the more exactly it recurs, the better. One odd gap costs
 * nothing: the signs that come early in a step have the warm-up in their first. */
static double merit_of(const struct beat_search *search, const struct beat *beat)
{
    double share = share_of(search, beat), gaps = beat->pulse.count - 2;

    return fmin(share, AMPLE_SHARE) *
           (fmin(beat->pulse.exact + 1.0, gaps) + fmin(beat->pulse.steady + 1.0, gaps)) / gaps;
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

    if (!beat->pulse.steady || 3 * (uint64_t)beat->pulse.steady < beat->pulse.count ||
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

static void offer_slot(struct beat_search *search, size_t slot)
{
    offer(search, &(struct beat){search->slots[slot], search->firsts[slot]});
}

static size_t slot_of(uint64_t signature, size_t slot_count)
{
    return signature >> 40 & (slot_count - 1);
}

static void grow(struct beat_search *search)
{
    struct beat_search old = *search;

    search->slot_count = old.slot_count ? 2 * old.slot_count : LEAST_SLOTS;
    search->slots = must_calloc_aligned(search->slot_count, sizeof(struct pulse));
    search->firsts = must_calloc(search->slot_count, sizeof(struct event_group_place));
    for (size_t i = 0; i < old.slot_count; i++) {
        size_t slot = slot_of(old.slots[i].signature, search->slot_count);

        if (old.slots[i].signature) {
            search->slots[slot] = old.slots[i];
            search->firsts[slot] = old.firsts[i];
        }
    }
    free(old.slots);
    free(old.firsts);
}

static inline void recur(struct pulse *pulse, const struct event_group_place *now)
{
    uint64_t gap = now->events - pulse->last.events;
    uint64_t low = least_of(gap, pulse->gap), spread = gap + pulse->gap - 2 * low;
    uint32_t is_steady = spread <= 2 * low;

    if (RARELY(pulse->count >= UINT32_MAX - 1)) {
        pulse->count = UINT32_MAX;
    } else {
        pulse->count++;
        pulse->steady += is_steady;
        pulse->exact += spread <= low / 32;
    }
    pulse->credit += (1 + is_steady) & -(uint32_t)(pulse->credit < MOST_CREDIT);
    pulse->gap = gap;
    pulse->last = *now;
}

static void take_slot(struct beat_search *search, size_t slot, uint64_t signature,
                      const struct event_group_place *now)
{
    if (search->slots[slot].steady) {
        search->now = *now;
        offer_slot(search, slot);
    }
    search->slots[slot] = (struct pulse){.signature = signature, .count = 1, .last = *now};
    search->firsts[slot] = *now;
}

/* The signs of some events. All are found before any is counted, which gives their slots time to
 * reach the cache. */
struct sightings {
    struct sighting {
        uint64_t signature;
        const struct event_group_place *place;
    } list[MOST_SIGNATURES * MOST_IN_BATCH];
    struct event_group_place places[MOST_IN_BATCH]; /* after each event */
};

struct lookout {
    const struct pulse *slots;
    size_t slot_count;
    struct event_group_state event_group;
    uint64_t level;
    struct sighting *next;
    struct event_group_place *place;
};

ALWAYS_INLINE void see_signature(void *viewer, uint64_t signature)
{
    struct lookout *lookout = viewer;

    __builtin_prefetch(&lookout->slots[slot_of(signature, lookout->slot_count)]);
    *lookout->next++ = (struct sighting){signature, lookout->place};
}

ALWAYS_INLINE struct lookout lookout_for(const struct beat_search *search, struct sightings *seen)
{
    return (struct lookout){search->slots,     search->slot_count, search->event_group,
                            search->now.level, seen->list,         seen->places};
}

ALWAYS_INLINE void look_at(struct lookout *lookout, struct event_group_event event)
{
    lookout->level += event.made_size - event.freed_size;
    /* A skim forgets the size of an old small block, whose free must not pass for a leak. */
    if (!event.makes)
        lookout->level -= event.freed_size ? 0 : SMALL_BLOCK;
    event_group_advance(&lookout->event_group, event, see_signature, lookout);
    *lookout->place++ = (struct event_group_place){
        lookout->event_group.events, lookout->event_group.bytes, event.time_us, lookout->level};
}

ALWAYS_INLINE void count_sightings(struct beat_search *search, const struct sightings *seen,
                                   const struct lookout *lookout)
{
    struct pulse *slots = search->slots;

    search->event_group = lookout->event_group;
    for (const struct sighting *at = seen->list; at < lookout->next; at++) {
        size_t slot = slot_of(at->signature, lookout->slot_count);

        if (slots[slot].signature == at->signature)
            recur(&slots[slot], at->place);
        else if (slots[slot].credit)
            slots[slot].credit--;
        else
            take_slot(search, slot, at->signature, at->place);
    }
    search->now = lookout->place[-1];
}

static void follow(struct beat_search *search, struct event_group_event event)
{
    if (!search->slots)
        search->first_us = event.time_us;
    if (search->slot_count < MOST_SLOTS &&
        search->slot_count < 4 * (search->event_group.events + 1))
        grow(search);

    struct sightings seen;
    struct lookout lookout = lookout_for(search, &seen);
    look_at(&lookout, event);
    count_sightings(search, &seen, &lookout);
}

void beat_search_event(struct beat_search *search, const struct event *event)
{
    follow(search, event_group_event_of(event));
}

void beat_search_batch(struct beat_search *search, const struct batch *batch)
{
    size_t i = 0;

    for (; i < batch->count && search->slot_count < MOST_SLOTS; i++)
        follow(search, plain_event(batch, i));
    if (i == batch->count)
        return;

    struct sightings seen;
    struct lookout lookout = lookout_for(search, &seen);
    for (; i < batch->count; i++) {
        if (batch_frees(batch, i))
            look_at(&lookout, plain_free(batch, i));
        else
            look_at(&lookout, plain_make(batch, i));
    }
    count_sightings(search, &seen, &lookout);
}

static bool is_listable(const struct beat_search *search, const struct beat *beat)
{
    return beat->pulse.count <=
               FREE_STEPS + (search->now.time_us - search->first_us) / MICROS_OF_A_STEP &&
           share_of(search, beat) >= LEAST_SHARE;
}

static bool is_long_leak(const struct beat_search *search, const struct beat *beat)
{
    int64_t rise = (int64_t)(beat->pulse.last.level - beat->first.level);

    return beat->pulse.count <= MOST_LEAKING_STEPS && !(beat->pulse.signature & SIGNATURE_WEAK) &&
           beat->pulse.exact >= beat->pulse.count - beat->pulse.count / 8 &&
           share_of(search, beat) >= AMPLE_SHARE && rise >= (int64_t)beat->pulse.count * LEAST_LEAK;
}

typedef bool beat_test(const struct beat_search *search, const struct beat *beat);

static struct beat *best_left(const struct beat_search *search, beat_test *passes)
{
    struct beat *best = NULL;

    for (size_t i = 0; i < search->shortlist.count; i++) {
        struct beat *beat = &search->shortlist.items[i];

        if (beat->pulse.signature && passes(search, beat) &&
            (!best || is_better(search, beat, best)))
            best = beat;
    }
    return best;
}

static void pick(struct beat_search *search, beat_test *passes, size_t most,
                 struct anchors *anchors)
{
    for (struct beat *beat; anchors->count < most && (beat = best_left(search, passes));) {
        uint64_t signature = anchors->signatures[anchors->count++] = beat->pulse.signature;

        /* One that lost its slot and came back may be listed twice. */
        for (size_t i = 0; i < search->shortlist.count; i++) {
            if (search->shortlist.items[i].pulse.signature == signature)
                search->shortlist.items[i].pulse.signature = 0;
        }
    }
}

struct anchors beat_search_end(struct beat_search *search)
{
    struct anchors anchors = {0};

    for (size_t i = 0; i < search->slot_count; i++)
        offer_slot(search, i);

    const struct beat *best = best_left(search, is_listable);
    if (!best || !best->pulse.exact || share_of(search, best) < AMPLE_SHARE)
        pick(search, is_long_leak, LEAKING_ANCHORS, &anchors);
    pick(search, is_listable, MOST_ANCHORS, &anchors);
    free(search->slots);
    free(search->firsts);
    free(search->shortlist.items);
    return anchors;
}
