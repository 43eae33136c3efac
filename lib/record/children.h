#pragma once

#include "spool/layout.h"

/* Lists the caller's children in its header. One that was only just spawned has not joined the job
 * yet, and the collector must not end the job under it. */
void list_children(struct spool_process *header);
