/* What the driver's stream-ordered pools hold. No lock may be held. */
#pragma once

#include "call.h"
#include "record/record.h"

/* Records GAUGE_RESERVED, if the space is a device whose pools have been used. */
void pools_record_reserved(const struct cuda_call *call, struct space_id space);

/* Notes that graphs allocate on this device. They use a pool that has no handle. */
void pools_note_graph(struct space_id space);

/* Call this after a device reset, which may invalidate the handle of the default pool. */
void pools_forget_default(int device);
