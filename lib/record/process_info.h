/* What a process finds out about itself, for its header in the spool. It reads its own memory use
 * just after a fork and just before it ends, because the collector's samples would miss both. */
#pragma once

#include <stddef.h>

#include "spool/layout.h"

/* Call this once after each exec, before the new program has grown. */
void note_earlier_peak(void);

/* Reads /proc/self/status into `text`. Returns its size, or 0 if it cannot be read. */
size_t read_own_status(char *text, size_t room);

void read_memory_at_fork(struct own_readings *readings);
void read_memory_at_end(struct own_readings *readings, enum spool_ending ending);

/* Lists the calling process's children in its header. A child that was only just spawned has not
 * joined the job yet, and the collector must not close the job before it has. */
void list_children(struct spool_process *header);

/* Copies the process's command line into its header, with secrets masked. */
void record_command(struct spool_process *header);
