/* A sweep as a table, as JSON, as CSV and as a figure. Write errors stay in the stream. */
#pragma once

#include <stdio.h>

#include "base/phrase.h"
#include "sweep/sweep.h"
#include "view/plot/picture_format.h"

void print_sweep(FILE *out, const struct sweep *sweep);
void print_sweep_json(FILE *out, const struct sweep *sweep, bool traces_are_kept);
void print_sweep_csv(FILE *out, const struct sweep *sweep);

/* Writes FOLDER/sweep.pdf or the like. Returns NULL, or else a message that the caller frees. */
char *save_sweep_figure(const struct sweep *sweep, const char *folder, enum picture_format format);

/* "peak 1.20 GiB, 310 ms a step", or why it failed. Not escaped. */
struct phrase trial_phrase(const struct trial *trial);

/* Whole sentences, not escaped: the answer first, then what it rests on. */
struct sentences {
    ARRAY(char *) list;
};

struct sentences explain_prediction(const struct sweep *sweep);
void sentences_clear(struct sentences *sentences);
