/* The latest samples, in the spool. A kill that takes the collector too, as a container's does,
 * would otherwise lose those since the last frame, and they are the ones that explain it. */
#pragma once

#include "collect/collector.h"

void save_process_samples(struct tracked *process);
void save_job_samples(struct collector *collector);

/* For a recovery. They leave the ledger as it is if nothing sound was saved. */
void restore_process_samples(struct tracked *process);
void restore_job_samples(struct collector *collector);
