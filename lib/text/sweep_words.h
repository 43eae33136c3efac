/* A sweep's runs and its prediction in words. */
#pragma once

#include "base/phrase.h"
#include "model/sweep.h"

/* "peak 1.20 GiB, 310 ms a step", or why it failed. Not escaped. */
struct phrase trial_phrase(const struct trial *trial);

/* Whole sentences, not escaped: the answer first, then what it rests on. */
struct sentences {
    ARRAY(char *) list;
};

struct sentences explain_prediction(const struct sweep *sweep);
void sentences_clear(struct sentences *sentences);
