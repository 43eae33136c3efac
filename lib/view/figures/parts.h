/* What the figures share. */
#pragma once

#include "model/history.h"
#include "plot/plot.h"
#include "query/focus.h"
#include "text/notes.h"
#include "text/phrases.h"
#include "view/figures/figures.h"

/* One space, and where its figures go. */
struct figure_subject {
    struct figure_set *set;
    const struct model *model;
    const struct process_model *process;
    const struct space_model *space;
    const char *stem;  /* how its files' names begin */
    const char *title; /* the run, the process and the space */
    const char *note;  /* what a reader must know to trust any of its figures */
};

static const enum ink class_inks[CLASS_COUNT] = {INK_ORANGE, INK_BLUE, INK_GREY};

/* "CPU tensors (torch:cpu)". A pool that the program declared has only its name, which may need all
 * the width. The caller frees the result. */
char *figure_title_of(const char *space);

/* Writes STEM_NAME in each format, and clears the plot. */
void figure_set_save(struct figure_set *set, struct plot *plot, const char *stem, const char *name);

/* The same, with the subject's title and note. The remark may be NULL, and goes before the note. */
void add_figure(const struct figure_subject *subject, struct plot *plot, const char *name,
                const char *remark);

/* Makes a plot for distributions of sizes, and adds one to a plot. An empty one adds nothing. */
struct plot plot_of_sizes(bool by_bytes);
void add_cdf(struct plot *plot, const struct cdf *cdf, enum ink ink, const char *label);

void draw_timeline(const struct figure_subject *subject);
void draw_step(const struct figure_subject *subject);
void draw_peak_by_step(const struct figure_subject *subject);
void draw_distributions(const struct figure_subject *subject);
