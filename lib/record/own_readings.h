/* A process reads its own memory use just after a fork and just before it ends, because the
 * collector's samples would miss both moments. */
#pragma once

#include <stddef.h>

#include "spool/layout.h"

/* Call this once after each exec, before the new program has grown. */
void note_earlier_peak(void);

/* Reads /proc/self/status into `text`. Returns its size, or 0 if it cannot be read. */
size_t read_own_status(char *text, size_t room);

void read_memory_at_fork(struct own_readings *readings);
void read_memory_at_end(struct own_readings *readings, enum spool_ending ending);
