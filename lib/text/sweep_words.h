/* A sweep's runs and its prediction in words. */
#pragma once

#include "base/phrase.h"
#include "model/sweep.h"

/* "peak 1.20 GiB, 310 ms per step", or why the run failed. The text is not escaped. */
struct phrase trial_phrase(const struct trial *trial);

/* The answer, and then what it is based on. The texts are not escaped. */
struct sentences {
    ARRAY(char *) list;
};

struct sentences explain_prediction(const struct sweep *sweep);
void sentences_clear(struct sentences *sentences);
