#include "collect/recover_spool.h"

#include <errno.h>
#include <stdlib.h>

#include "base/quantity.h"
#include "base/sorting.h"
#include "collect/checkpoint.h"
#include "collect/family/family.h"
#include "collect/folders.h"
#include "collect/journal/journal.h"
#include "collect/liveness.h"
#include "collect/members.h"
#include "collect/merge.h"
#include "collect/sampling/saved.h"
#include "spool/collector_errors.h"
#include "spool/system.h"

/* Returns the N of a file named process.N, and 0 for any other file. */
static uint32_t process_number(const char *name)
{
    uint64_t number;

    if (strncmp(name, PROCESS_PREFIX, strlen(PROCESS_PREFIX)) != 0 ||
        !parse_count(name + strlen(PROCESS_PREFIX), &number) || number > SPOOL_MAX_PROCESSES)
        return 0;
    return (uint32_t)number;
}

static bool reopen_known(struct collector *collector, struct map *known)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        MAP_INSERT(uint64_t, known, process->ledger.number);
        if (!spool_reader_open(&process->spool, collector->folder_fd, process->ledger.number,
                               false))
            return false;
        restore_process_samples(process);
    }
    return true;
}

/* A file that was never published belongs to a process that was killed before its first event. One
 * that cannot be read for another reason is a loss. */
static void admit_unknown(struct collector *collector, struct map *known)
{
    ARRAY(uint32_t) numbers = {0};
    DIR *listing = open_listing(collector->folder_fd);

    if (!listing) {
        collector->error = errno;
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (process_number(entry->d_name))
            ARRAY_PUSH(numbers, process_number(entry->d_name));
    }
    closedir(listing);
    sort_u32(numbers.items, numbers.count);
    for (size_t i = 0; i < numbers.count; i++) {
        uint32_t number = numbers.items[i];

        if (MAP_FIND(uint64_t, known, number))
            continue;
        MAP_INSERT(uint64_t, known, number);
        if (!admit_member(collector, number) && errno != EAGAIN)
            collector->unreadable_processes++;
        collector_end_frame_if_full(collector);
    }
    free(numbers.items);
}

/* Stamps can be compared with the current clock only if the machine has not rebooted. A process
 * that is still running proves that. */
static uint64_t choose_horizon(struct collector *collector)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        if (holds_spool_file(collector, collector->processes.items[i]))
            return spool_stamp(&collector->shared->clock) | 1;
    }
    return END_OF_TIME;
}

/* Restores the collector's state from the journal. Returns NULL, or the reason why the spool cannot
 * be used. */
static const char *take_over(struct collector *collector, uint64_t *first_sequence)
{
    static const char *const process_is_lost = "the file of a process is missing or damaged";
    uint32_t members = atomic_load(&collector->shared->members);
    struct map known = {0};
    const char *trouble = NULL;

    if (!journal_restore(collector, &known)) {
        trouble = "its journal file is damaged";
    } else if (!reopen_known(collector, &known)) {
        trouble = process_is_lost;
    } else {
        *first_sequence = collector->writer.ring.next_sequence;
        restore_job_samples(collector);
        family_open(collector);
        write_checkpoint(collector);
        admit_unknown(collector, &known);
        if (collector->members < members)
            trouble = process_is_lost;
    }
    map_clear(&known);
    return trouble;
}

static void note_collector_end(struct collector *collector)
{
    char text[COLLECTOR_ERROR_SIZE];
    const char *said = read_collector_error(collector->folder_fd, ERRORS_NAME, text);

    if (!*said || !collector->processes.count)
        return;

    char *notice = must_format("memtrace-collect, which writes the trace, ended early: %s. Keep "
                               "the .live folder with the trace, because it holds the last events.",
                               said);
    write_notice(collector, collector->processes.items[0], false, notice);
    free(notice);
}

const char *recover_spool(struct spool_job *shared, int folder_fd, int out_fd,
                          uint64_t *first_sequence)
{
    struct collector collector;

    collector_init(&collector, shared, folder_fd, out_fd, true);

    const char *trouble = take_over(&collector, first_sequence);
    if (!trouble) {
        uint64_t horizon = choose_horizon(&collector);

        note_collector_end(&collector);
        notice_deaths(&collector, horizon, false);
        family_look(&collector);
        family_examine(&collector, true);
        merge_up_to(&collector, horizon);
        family_record(&collector);
        collector_write_states(&collector);
        collector_commit(&collector, LABEL_MAY_END);
        if (collector.error)
            trouble = strerror(collector.error);
    }
    collector_clear(&collector);
    return trouble;
}
