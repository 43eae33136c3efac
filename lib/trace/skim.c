#include "trace/skim.h"

#include "trace/batch.h"

struct skim *skim_begin(const struct live_blocks *kept)
{
    struct skim *skim = must_calloc(1, sizeof(*skim));

    FOR_EACH_LIVE(block, kept)
        skim->kept[block->id % KEPT_COUNTERS]++;
    return skim;
}

void skim_make(struct skim *skim, struct live_blocks *kept, const struct block *block)
{
    if (is_small_host_block(block)) {
        skim_note_size(skim, block->id, block->size);
        return;
    }
    skim_note_size(skim, block->id, 0);
    skim->kept[block->id % KEPT_COUNTERS]++;
    *live_add(kept, block->id) = *block;
}

struct block skim_free(struct skim *skim, struct live_blocks *kept, uint64_t newest,
                       uint64_t distance)
{
    struct block freed = {.id = newest - distance, .size = skim_size_of(skim, newest, distance)};
    struct block *entry = live_find(kept, freed.id);

    if (entry) {
        freed = *entry;
        skim->kept[freed.id % KEPT_COUNTERS]--;
        live_remove(kept, entry);
    }
    return freed;
}
