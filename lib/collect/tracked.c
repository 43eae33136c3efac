#include "collect/tracked.h"

#include <stdlib.h>

struct tracked *tracked_new(uint32_t number)
{
    struct tracked *process = must_calloc(1, sizeof(*process));

    process->ledger.number = process->stream.number = number;
    process->end.process = process;
    return process;
}

void tracked_free(struct tracked *process)
{
    for (size_t i = 0; i < process->address_spaces.count; i++)
        map_clear(&process->address_spaces.items[i].blocks);
    free(process->address_spaces.items);
    free(process->lanes.items);
    free(process->births.items);
    free(process->deaths.items);
    spool_reader_close(&process->spool);
    process_clear(&process->ledger);
    free(process);
}

static bool is_device(const struct space *space)
{
    return strncmp(space->name, "cuda:", strlen("cuda:")) == 0;
}

void tracked_cover_spaces(struct tracked *process)
{
    const struct space *spaces = process->ledger.spaces.items;

    for (size_t space = process->address_spaces.count; space < process->ledger.spaces.count;
         space++) {
        size_t owner = 0;

        while (owner < space && !(is_device(&spaces[owner]) && is_device(&spaces[space])))
            owner++;
        ARRAY_PUSH(process->address_spaces, (struct address_space){.owner = (uint16_t)owner});
    }
}

void tracked_cover_lanes(struct tracked *process, uint32_t count)
{
    for (uint32_t index = (uint32_t)process->lanes.count; index < count; index++)
        ARRAY_PUSH(process->lanes, (struct tracked_lane){.process = process, .index = index});
}

uint64_t tracked_live_blocks(const struct tracked *process)
{
    uint64_t count = 0;

    for (size_t i = 0; i < process->ledger.spaces.count; i++)
        count += process->ledger.spaces.items[i].live.count;
    return count;
}
