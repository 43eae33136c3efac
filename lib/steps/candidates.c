#include "steps/candidates.h"

#include <math.h>
#include <stdlib.h>

#include "base/amounts.h"

#define LEAST_SLOTS 256
#define MOST_SLOTS 4096
#define MOST_CREDIT 8
#define CANDIDATES_OF_A_RATE 5
#define LEAST_SHARE 0.03 /* of the group's events, bytes or time */
#define AMPLE_SHARE 0.25

/* A loop may repeat FREE_STEPS times, plus once for each MICROS_OF_A_STEP of the run. A faster one
 * is an inner loop, and listing its periods would make the report's memory grow with the events. */
#define FREE_STEPS 20000
#define MICROS_OF_A_STEP 1000

/* A faster loop is still worth that memory if it leaks, and the group has no better one. */
#define MOST_LEAKING_STEPS 250000
#define LEAKING_ANCHORS 2
#define LEAST_LEAK 16

/* Candidates compete only with those that recur about equally often, within half a power of two.
 * That keeps an inner loop from crowding out the loop around it. */
static unsigned rate_of(const struct anchor_candidate *candidate)
{
    uint64_t square = (uint64_t)candidate->recurrence.steady * candidate->recurrence.steady;

    return 2 * (unsigned)(64 - __builtin_clzll(square)) +
           !!(candidate->recurrence.signature & SIGNATURE_WEAK);
}

static double share_between(uint64_t first, uint64_t last, uint64_t whole)
{
    return whole ? (double)(last - first) / (double)whole : 0;
}

/* The share of the group's events, bytes or time that lies between the candidate's first and last
 * occurrence. */
static double share_of(const struct candidate_search *search,
                       const struct anchor_candidate *candidate)
{
    const struct group_totals *first = &candidate->first, *last = &candidate->recurrence.last;
    double events = share_between(first->events, last->events, search->now.events);
    double bytes = share_between(first->bytes, last->bytes, search->now.bytes);
    double time =
        share_between(first->time_us, last->time_us, search->now.time_us - search->first_us);
    bool is_slow =
        (last->time_us - first->time_us) / candidate->recurrence.count >= MICROS_OF_A_STEP;

    return fmax(fmax(events, bytes), is_slow ? time : 0);
}

/* A candidate scores higher the more of the group it covers, and the more exactly it recurs. One
 * odd gap is forgiven, because the first gap often includes the warm-up. */
static double score_of(const struct candidate_search *search,
                       const struct anchor_candidate *candidate)
{
    double share = share_of(search, candidate), gaps = candidate->recurrence.count - 2;

    return fmin(share, AMPLE_SHARE) *
           (fmin(candidate->recurrence.exact + 1.0, gaps) +
            fmin(candidate->recurrence.steady + 1.0, gaps)) /
           gaps;
}

static bool is_better(const struct candidate_search *search, const struct anchor_candidate *a,
                      const struct anchor_candidate *b)
{
    double score_a = score_of(search, a), score_b = score_of(search, b);

    return score_a != score_b ? score_a > score_b : a->first.events < b->first.events;
}

static void offer(struct candidate_search *search, const struct anchor_candidate *candidate)
{
    struct anchor_candidate *worst = NULL;
    size_t rivals = 0;

    if (!candidate->recurrence.steady ||
        3 * (uint64_t)candidate->recurrence.steady < candidate->recurrence.count ||
        share_of(search, candidate) < LEAST_SHARE)
        return;
    for (size_t i = 0; i < search->shortlist.count; i++) {
        struct anchor_candidate *rival = &search->shortlist.items[i];

        if (rate_of(rival) != rate_of(candidate))
            continue;
        rivals++;
        if (!worst || is_better(search, worst, rival))
            worst = rival;
    }
    if (rivals < CANDIDATES_OF_A_RATE)
        ARRAY_PUSH(search->shortlist, *candidate);
    else if (is_better(search, candidate, worst))
        *worst = *candidate;
}

static void offer_slot(struct candidate_search *search, size_t slot)
{
    offer(search, &(struct anchor_candidate){search->slots[slot], search->firsts[slot]});
}

static size_t slot_of(uint64_t signature, size_t slot_count)
{
    return signature >> 40 & (slot_count - 1);
}

static void grow(struct candidate_search *search)
{
    struct candidate_search old = *search;

    search->slot_count = old.slot_count ? 2 * old.slot_count : LEAST_SLOTS;
    search->slots = must_calloc_aligned(search->slot_count, sizeof(struct recurrence));
    search->firsts = must_calloc(search->slot_count, sizeof(struct group_totals));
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

static inline void note_recurrence(struct recurrence *recurrence, const struct group_totals *now)
{
    uint64_t gap = now->events - recurrence->last.events;
    uint64_t low = least_of(gap, recurrence->gap), spread = gap + recurrence->gap - 2 * low;
    uint32_t is_steady = spread <= 2 * low;

    if (RARELY(recurrence->count >= UINT32_MAX - 1)) {
        recurrence->count = UINT32_MAX;
    } else {
        recurrence->count++;
        recurrence->steady += is_steady;
        recurrence->exact += spread <= low / 32;
    }
    recurrence->credit += (1 + is_steady) & -(uint32_t)(recurrence->credit < MOST_CREDIT);
    recurrence->gap = gap;
    recurrence->last = *now;
}

static void take_slot(struct candidate_search *search, size_t slot, uint64_t signature,
                      const struct group_totals *now)
{
    if (search->slots[slot].steady) {
        search->now = *now;
        offer_slot(search, slot);
    }
    search->slots[slot] = (struct recurrence){.signature = signature, .count = 1, .last = *now};
    search->firsts[slot] = *now;
}

/* The signatures of up to one batch of events. All are computed before any is counted, which gives
 * the prefetch of their slots time to finish. */
struct found_signatures {
    struct found_signature {
        uint64_t signature;
        const struct group_totals *place;
    } list[MOST_SIGNATURES * MOST_IN_BATCH];
    struct group_totals places[MOST_IN_BATCH]; /* after each event */
};

struct signature_finder {
    const struct recurrence *slots;
    size_t slot_count;
    struct signature_state state;
    uint64_t level;
    struct found_signature *next;
    struct group_totals *place;
};

ALWAYS_INLINE void take_signature(void *context, uint64_t signature)
{
    struct signature_finder *finder = context;

    __builtin_prefetch(&finder->slots[slot_of(signature, finder->slot_count)]);
    *finder->next++ = (struct found_signature){signature, finder->place};
}

ALWAYS_INLINE struct signature_finder finder_for(const struct candidate_search *search,
                                                 struct found_signatures *seen)
{
    return (struct signature_finder){search->slots,     search->slot_count, search->state,
                                     search->now.level, seen->list,         seen->places};
}

ALWAYS_INLINE void find_signatures(struct signature_finder *finder, struct group_event event)
{
    finder->level += event.made_size - event.freed_size;
    /* A skimming reader gives size 0 for an old small block. Assume the largest small size, so that
     * its free is not mistaken for a leak. */
    if (!event.makes)
        finder->level -= event.freed_size ? 0 : SMALL_BLOCK;
    for_each_signature(&finder->state, event, take_signature, finder);
    *finder->place++ = (struct group_totals){finder->state.events, finder->state.bytes,
                                             event.time_us, finder->level};
}

ALWAYS_INLINE void count_signatures(struct candidate_search *search,
                                    const struct found_signatures *seen,
                                    const struct signature_finder *finder)
{
    struct recurrence *slots = search->slots;

    search->state = finder->state;
    for (const struct found_signature *at = seen->list; at < finder->next; at++) {
        size_t slot = slot_of(at->signature, finder->slot_count);

        if (slots[slot].signature == at->signature)
            note_recurrence(&slots[slot], at->place);
        else if (slots[slot].credit)
            slots[slot].credit--;
        else
            take_slot(search, slot, at->signature, at->place);
    }
    search->now = finder->place[-1];
}

static void follow(struct candidate_search *search, struct group_event event)
{
    if (!search->slots)
        search->first_us = event.time_us;
    if (search->slot_count < MOST_SLOTS && search->slot_count < 4 * (search->state.events + 1))
        grow(search);

    struct found_signatures seen;
    struct signature_finder finder = finder_for(search, &seen);
    find_signatures(&finder, event);
    count_signatures(search, &seen, &finder);
}

void candidate_search_event(struct candidate_search *search, const struct event *event)
{
    follow(search, group_event_of(event));
}

void candidate_search_batch(struct candidate_search *search, const struct batch *batch)
{
    size_t i = 0;

    for (; i < batch->count && search->slot_count < MOST_SLOTS; i++)
        follow(search, batch_event(batch, i));
    if (i == batch->count)
        return;

    struct found_signatures seen;
    struct signature_finder finder = finder_for(search, &seen);
    for (; i < batch->count; i++) {
        if (batch_frees(batch, i))
            find_signatures(&finder, batch_free_event(batch, i));
        else
            find_signatures(&finder, batch_alloc_event(batch, i));
    }
    count_signatures(search, &seen, &finder);
}

static bool is_listable(const struct candidate_search *search,
                        const struct anchor_candidate *candidate)
{
    return candidate->recurrence.count <=
               FREE_STEPS + (search->now.time_us - search->first_us) / MICROS_OF_A_STEP &&
           share_of(search, candidate) >= LEAST_SHARE;
}

static bool is_long_leak(const struct candidate_search *search,
                         const struct anchor_candidate *candidate)
{
    int64_t rise = (int64_t)(candidate->recurrence.last.level - candidate->first.level);

    return candidate->recurrence.count <= MOST_LEAKING_STEPS &&
           !(candidate->recurrence.signature & SIGNATURE_WEAK) &&
           candidate->recurrence.exact >=
               candidate->recurrence.count - candidate->recurrence.count / 8 &&
           share_of(search, candidate) >= AMPLE_SHARE &&
           rise >= (int64_t)candidate->recurrence.count * LEAST_LEAK;
}

typedef bool candidate_test(const struct candidate_search *search,
                            const struct anchor_candidate *candidate);

static struct anchor_candidate *best_left(const struct candidate_search *search,
                                          candidate_test *passes)
{
    struct anchor_candidate *best = NULL;

    for (size_t i = 0; i < search->shortlist.count; i++) {
        struct anchor_candidate *candidate = &search->shortlist.items[i];

        if (candidate->recurrence.signature && passes(search, candidate) &&
            (!best || is_better(search, candidate, best)))
            best = candidate;
    }
    return best;
}

static void pick(struct candidate_search *search, candidate_test *passes, size_t most,
                 struct anchors *anchors)
{
    for (struct anchor_candidate *candidate;
         anchors->count < most && (candidate = best_left(search, passes));) {
        uint64_t signature = anchors->signatures[anchors->count++] =
            candidate->recurrence.signature;

        /* A candidate that was evicted and came back may be listed twice. */
        for (size_t i = 0; i < search->shortlist.count; i++) {
            if (search->shortlist.items[i].recurrence.signature == signature)
                search->shortlist.items[i].recurrence.signature = 0;
        }
    }
}

struct anchors candidate_search_end(struct candidate_search *search)
{
    struct anchors anchors = {0};

    for (size_t i = 0; i < search->slot_count; i++)
        offer_slot(search, i);

    const struct anchor_candidate *best = best_left(search, is_listable);
    if (!best || !best->recurrence.exact || share_of(search, best) < AMPLE_SHARE)
        pick(search, is_long_leak, LEAKING_ANCHORS, &anchors);
    pick(search, is_listable, MOST_ANCHORS, &anchors);
    free(search->slots);
    free(search->firsts);
    free(search->shortlist.items);
    return anchors;
}
