/* A process's own readings of its real memory, at the two instants that the collector would miss.
 */
#pragma once

#include "spool/layout.h"

/* Call at each start. */
void note_confinement(void);

/* A seccomp filter that came since may kill on open(), so there is then no reading at the end. */
bool is_newly_confined(void);

void read_memory_at_fork(struct own_readings *readings);
void read_memory_at_end(struct own_readings *readings, enum spool_ending ending);
