/* Saves the latest samples in the spool. If a kill also ends the collector, as stopping a container
 * does, the samples since the last frame would otherwise be lost, and those are the ones that
 * explain the kill. */
#pragma once

#include "collect/collector.h"

void save_process_samples(struct tracked *process);
void save_job_samples(struct collector *collector);

/* These are for a recovery. They leave the ledger unchanged if no valid samples were saved. */
void restore_process_samples(struct tracked *process);
void restore_job_samples(struct collector *collector);
