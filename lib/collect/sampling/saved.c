#include "collect/sampling/saved.h"

#include "base/amounts.h"
#include "collect/members.h"

/* Saves the buffer's contents, and clears it. */
static void save(struct saved_samples *saved, struct buffer *buffer)
{
    uint32_t spare = !atomic_load(&saved->current);

    if (buffer->size <= sizeof(saved->bytes[spare])) {
        memcpy(saved->bytes[spare], buffer->bytes, buffer->size);
        saved->sizes[spare] = (uint32_t)buffer->size;
        atomic_store(&saved->current, spare);
    }
    buffer_clear(buffer);
}

static struct cursor open_saved(const struct saved_samples *saved)
{
    uint32_t current = atomic_load(&saved->current) & 1;

    return cursor_over(saved->bytes[current],
                       least_of(saved->sizes[current], sizeof(saved->bytes[current])));
}

void save_process_samples(struct tracked *process)
{
    struct buffer buffer = {0};

    put_resident_state(&buffer, &process->ledger.resident);
    save(&process->spool.header->samples, &buffer);
}

void save_job_samples(struct collector *collector)
{
    struct buffer buffer = {0};

    put_job_resident_state(&buffer, &collector->job.resident);
    save(&collector->shared->samples, &buffer);
}

void restore_process_samples(struct tracked *process)
{
    const struct spool_process *header = process->spool.header;
    struct cursor cursor = open_saved(&header->samples);
    struct resident resident = {0};
    struct proc_status status;

    get_resident_state(&cursor, &resident);
    if (!cursor.failed)
        process->ledger.resident = resident;
    if (member_ending(process) != ENDING_NONE && proc_status_at_end(&header->readings, &status))
        raise_to(&process->ledger.resident.totals.peak_rss, status.high_water);
}

void restore_job_samples(struct collector *collector)
{
    struct cursor cursor = open_saved(&collector->shared->samples);
    struct job_resident resident;

    get_job_resident_state(&cursor, &resident);
    if (!cursor.failed)
        collector->job.resident = resident;
}
