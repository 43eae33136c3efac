/* Reads the job's spool/family_log.h. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "spool/layout.h"

struct family_events {
    ARRAY(struct family_event) list;
};

struct log_reader {
    const struct spool_job_file *file; /* NULL if the spool has no log */
    uint64_t taken[FAMILY_LOG_SIZE];   /* the last serial, for each slot */
    bool has_lost_events;
};

void log_reader_open(struct log_reader *reader, int folder_fd);
void log_reader_close(struct log_reader *reader);

/* These replace `events` with the events that have not been taken yet, in order. log_peek() does
 * not mark them as taken. */
void log_take(struct log_reader *reader, struct family_events *events);
void log_peek(const struct log_reader *reader, struct family_events *events);
