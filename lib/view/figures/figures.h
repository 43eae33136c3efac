/* The figures of --figures. docs/figures.md shows them. */
#pragma once

#include "model/model.h"

/* Of a job with more, only the fullest are drawn. */
#define MAX_DRAWN_PROCESSES 16

/* Its model has histories. */
struct named_run {
    const struct model *model;
    const char *name;
};

/* Set the first two, and leave the rest zero. After an error, nothing more is written. */
struct figure_set {
    const char *folder;
    unsigned formats; /* a bit for each picture_format */
    size_t files;
    size_t processes_left_out;
    char *error; /* or NULL */
    struct names stems;
};

void draw_run(struct figure_set *set, struct named_run run);
void draw_comparison(struct figure_set *set, const struct named_run *runs, size_t count);
void figure_set_clear(struct figure_set *set);
