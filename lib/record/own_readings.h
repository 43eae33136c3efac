/* A process's own readings of its real memory, at the two instants that the collector would miss.
 */
#pragma once

#include "spool/layout.h"

/* Call at each start. A seccomp filter that comes later may kill on open(), so there is then no
 * reading at the end. */
void note_confinement(void);

void read_memory_at_fork(struct own_readings *readings);
void read_memory_at_end(struct own_readings *readings, enum spool_ending ending);
