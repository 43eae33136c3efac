#include "collect/sampling/cards.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/amounts.h"
#include "collect/members.h"
#include "collect/sampling/errand.h"
#include "collect/sampling/nvml.h"

#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
#define PAUSE_PER_INQUIRY_TIME 100

struct inquiry {
    ARRAY(struct card_reading) cards;
    bool has_nvml;
};

/* One process on one card. */
struct use {
    const struct tracked *process;
    const struct space *space;
    struct resident_card *figures;
    struct card_watch *watch;
};

struct uses {
    ARRAY(struct use) list;
};

static void inquire(void *data)
{
    struct inquiry *inquiry = data;

    for (size_t i = 0; i < inquiry->cards.count; i++)
        inquiry->has_nvml = nvml_read_card(&inquiry->cards.items[i]);
}

static void free_inquiry(void *data)
{
    struct inquiry *inquiry = data;

    for (size_t i = 0; i < inquiry->cards.count; i++)
        free(inquiry->cards.items[i].users.items);
    free(inquiry->cards.items);
    free(inquiry);
}

/* Of all cards if `uuid` is NULL. */
static struct uses uses_of(struct collector *collector, const char *uuid)
{
    struct uses uses = {0};

    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        struct resident *resident = &process->ledger.resident;

        for (size_t j = 0; j < resident->card_count && member_is_live(process); j++) {
            const struct space *space = &process->ledger.spaces.items[resident->cards[j].space];

            if (!uuid || strcmp(space->gpu, uuid) == 0)
                ARRAY_PUSH(uses.list, (struct use){process, space, &resident->cards[j],
                                                   &process->sampled.cards[j]});
        }
    }
    return uses;
}

static uint64_t events_of(const struct space *space)
{
    return 2 * space->allocations.count - space->live.count;
}

/* 0 unless exactly one entry has the process's pid. */
static uint64_t listed_bytes(const struct card_reading *card, const struct tracked *process)
{
    uint64_t bytes = 0, entries = 0;

    for (size_t i = 0; i < card->users.count; i++) {
        if (card->users.items[i].pid == process->ledger.pid) {
            bytes = card->users.items[i].bytes;
            entries++;
        }
    }
    return entries == 1 && process->sampled.has_our_pids ? bytes : 0;
}

static bool stood_still(const struct use *use)
{
    return use->watch->events == events_of(use->space);
}

/* In a container NVML may list the host's pids, and one of those can equal one of ours by chance.
 * Then the job's other processes on the card are missing, or the size is not this one's. */
static bool has_our_pids(const struct card_reading *card, const struct uses *uses)
{
    for (size_t i = 0; i < uses->list.count; i++) {
        const struct use *use = &uses->list.items[i];

        if (use->watch->live && use->space->live.bytes && use->process->sampled.has_our_pids &&
            !listed_bytes(card, use->process))
            return false;
    }
    return true;
}

static void take_bytes(const struct use *use, uint64_t bytes)
{
    struct resident_card *figures = use->figures;
    uint64_t blocks = use->space->live.bytes;

    if (bytes && stood_still(use) && bytes < blocks / 2) {
        use->watch->is_foreign = true;
        figures->peak = figures->steady = figures->steady_blocks = 0;
    }
    if (use->watch->is_foreign || bytes < least_of(blocks, use->watch->live) / 2)
        bytes = 0;
    raise_to(&figures->peak, bytes);
    /* A call that is under way shows in NVML before it does in the ledger, but not twice. */
    if (stood_still(use) && bytes == use->watch->still_bytes && bytes && bytes >= figures->steady) {
        if (use->space->gauges_known >> GAUGE_RESERVED & 1)
            raise_to(&blocks, use->space->gauges[GAUGE_RESERVED]);
        figures->steady = bytes;
        figures->steady_blocks = least_of(blocks, bytes);
    }
    use->watch->still_bytes = stood_still(use) ? bytes : 0;
}

static void take_reading(struct collector *collector, const struct card_reading *card)
{
    struct uses uses = uses_of(collector, card->uuid);
    bool trusted = has_our_pids(card, &uses);

    for (size_t i = 0; i < uses.list.count; i++) {
        const struct use *use = &uses.list.items[i];

        raise_to(&use->figures->card_peak, card->used_bytes);
        take_bytes(use, trusted ? listed_bytes(card, use->process) : 0);
    }
    free(uses.list.items);
}

static void add_new_cards(struct process *ledger)
{
    struct resident *resident = &ledger->resident;

    for (size_t space = 0; space < ledger->spaces.count; space++) {
        size_t at = 0;

        if (!ledger->spaces.items[space].gpu)
            continue;
        while (at < resident->card_count && resident->cards[at].space != space)
            at++;
        if (at == resident->card_count && at < MAX_SAMPLED_DEVICES)
            resident->cards[resident->card_count++] = (struct resident_card){.space = space};
    }
}

static void ask_about(struct cards *cards, struct spool_job *job, const char *uuid)
{
    struct card_reading card = {0};

    if (!cards->errand) {
        cards->inquiry = must_calloc(1, sizeof(*cards->inquiry));
        cards->errand = errand_new(inquire, free_inquiry, cards->inquiry, job);
    }
    for (size_t i = 0; i < cards->inquiry->cards.count; i++) {
        if (strcmp(cards->inquiry->cards.items[i].uuid, uuid) == 0)
            return;
    }
    snprintf(card.uuid, sizeof(card.uuid), "%s", uuid);
    ARRAY_PUSH(cards->inquiry->cards, card);
}

static void send_inquiry(struct cards *cards, struct collector *collector)
{
    for (size_t i = 0; i < collector->processes.count; i++)
        add_new_cards(&collector->processes.items[i]->ledger);

    struct uses uses = uses_of(collector, NULL);
    for (size_t i = 0; i < uses.list.count; i++) {
        const struct use *use = &uses.list.items[i];

        if (!stood_still(use))
            use->watch->still_bytes = 0;
        use->watch->events = events_of(use->space);
        use->watch->live = use->space->live.bytes;
        ask_about(cards, collector->shared, use->space->gpu);
    }
    cards->is_out = uses.list.count > 0;
    if (cards->is_out)
        errand_send(cards->errand);
    free(uses.list.items);
}

void cards_look(struct cards *cards)
{
    if (cards->is_out && errand_is_back(cards->errand, &cards->cost_ns))
        cards->is_back = true;
}

void cards_advance(struct cards *cards, struct collector *collector, uint64_t now_ns)
{
    if (cards->is_back) {
        cards->is_out = cards->is_back = false;
        cards->is_hopeless = !cards->inquiry->has_nvml;
        for (size_t i = 0; i < cards->inquiry->cards.count; i++)
            take_reading(collector, &cards->inquiry->cards.items[i]);
        /* The first inquiry includes NVML's start. */
        cards->due_ns =
            now_ns + most_of(SHORTEST_PAUSE_NS,
                             cards->inquiries++ ? PAUSE_PER_INQUIRY_TIME * cards->cost_ns : 0);
    }
    if (!cards->is_out && !cards->is_hopeless && now_ns >= cards->due_ns)
        send_inquiry(cards, collector);
}

void cards_clear(struct cards *cards)
{
    errand_free(cards->errand);
}
