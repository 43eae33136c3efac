/* Shows the progress of a long read on standard error, from a thread of its own. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "trace/meter.h"

struct progress_line {
    struct read_meter meter;
    size_t trace_count;
    bool is_running;
    pthread_t thread;
    sem_t stop;
};

/* Does nothing unless standard error is a terminal, and we are in its foreground. */
void progress_line_start(struct progress_line *line, size_t trace_count);

/* Erases the line. It also accepts one that is all zeros, and was never started. */
void progress_line_stop(struct progress_line *line);
