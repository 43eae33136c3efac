/* What to try when memory has run out. Each text can follow the word "try". */
#pragma once

#include "model/model.h"

const char *advice_on_failure(const struct process_model *process, const struct failure *failure);
const char *advice_on_fragmentation(const struct process_model *process, int64_t ordinal,
                                    const struct breakdown *breakdown);
