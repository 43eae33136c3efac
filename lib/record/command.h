/* The process's command line, for its header in the spool. */
#pragma once

#include "spool/layout.h"

void record_command(struct spool_process *header);
