/* Why a request on a device failed. docs/internals/report-rules.md gives the rules in words. */
#pragma once

#include "model/model.h"

/* The failure's other members must be filled in. */
enum cause cause_of(const struct failure *failure, bool by_pool);
