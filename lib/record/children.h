#pragma once

#include "spool/layout.h"

/* Lists the calling process's children in its header. A child that was only just spawned has not
 * joined the job yet, and the collector must not close the job before it has. */
void list_children(struct spool_process *header);
