/* A process's own readings of its real memory, at the two instants that the collector would miss.
 */
#pragma once

#include <stddef.h>

#include "spool/layout.h"

/* Call once in each new image, before it has grown. */
void note_earlier_peak(void);

/* The text of /proc/self/status, and its size, which is 0 if it cannot be read. */
size_t read_own_status(char *text, size_t room);

void read_memory_at_fork(struct own_readings *readings);
void read_memory_at_end(struct own_readings *readings, enum spool_ending ending);
