/* Copies the process's command line into its header, with secrets masked. */
#pragma once

#include "spool/layout.h"

void record_command(struct spool_process *header);
