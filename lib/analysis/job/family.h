/* Who started whom among one trace's processes, and which are launchers, ranks and workers. */
#pragma once

#include "model/model.h"

/* Completes each process's membership, whose `launcher` must be set, and lists the run's ranks.
 * The processes must be in order of start. */
void settle_family(struct model *model, const struct job_family *family);
