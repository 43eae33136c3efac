/* A line on a terminal's standard error, while reading takes long. */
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

/* Does nothing unless standard error is a terminal with the tool in its foreground. */
void progress_line_start(struct progress_line *line, size_t trace_count);

/* Wipes the line. It takes one that is all zeros too. */
void progress_line_stop(struct progress_line *line);
