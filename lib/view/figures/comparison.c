/* Figures that compare several runs. One process stands for each run, so nothing is summed. */
#include <stdlib.h>

#include "model/ending.h"
#include "text/file_names.h"
#include "view/figures/parts.h"

struct compared_run {
    struct process_space place;
    char *label;
};

struct comparison {
    struct figure_set *set;
    const struct model *model; /* of any one run, for the scope that they all share */
    const char *title, *stem;
    ARRAY(struct compared_run) runs;
};

static const char *caveat_of(const struct process_model *process)
{
    if (was_killed_unexpectedly(process))
        return " (killed)";
    if (classes_are_guessed(process))
        return " (no steps)";
    return process->partial ? " (incomplete)" : "";
}

/* The first that has steps, or else the last. A run without steps is marked in its own label. */
static const struct process_model *process_with_steps(const struct comparison *comparison)
{
    size_t i = 0;

    while (i + 1 < comparison->runs.count &&
           classes_are_guessed(comparison->runs.items[i].place.process))
        i++;
    return comparison->runs.items[i].place.process;
}

static void save_comparison(const struct comparison *comparison, struct plot *plot,
                            const char *what, const char *name)
{
    char *title = must_format("%s: %s", comparison->title, what);
    char *scope = note_on_scope(comparison->model);
    char *note = must_format("%s %s", note_on_lifetimes(process_with_steps(comparison)), scope);

    plot->title = title;
    plot->note = note;
    figure_set_save(comparison->set, plot, comparison->stem, name);
    free(note);
    free(scope);
    free(title);
}

static void draw_bars(const struct comparison *comparison)
{
    struct plot plot = {.y = {.label = "memory in use", .unit = UNIT_BYTES}};
    struct series *peaks = plot_add(&plot, MARK_BARS, INK_BLACK, "peak"), *classes[CLASS_COUNT];

    for (int class_id = 0; class_id < CLASS_COUNT; class_id++)
        classes[class_id] =
            plot_add(&plot, MARK_BARS, class_inks[class_id], lifetime_label(class_id));
    for (size_t i = 0; i < comparison->runs.count; i++) {
        const struct peak_model *peak = &comparison->runs.items[i].place.space->peak;

        ARRAY_PUSH(plot.categories, comparison->runs.items[i].label);
        series_add(peaks, (double)i, (double)peak->bytes);
        for (int class_id = 0; class_id < CLASS_COUNT && peak->classes_known; class_id++) {
            if (class_id != CLASS_UNDECIDED || peak->class_bytes[class_id])
                series_add(classes[class_id], (double)i, (double)peak->class_bytes[class_id]);
        }
    }
    save_comparison(comparison, &plot, "the peak and its parts", "memory");
}

static void draw_curves(const struct comparison *comparison, enum curve curve, bool by_bytes)
{
    static const char *const titles[CURVE_COUNT] = {"all allocations", "temporary allocations",
                                                    "persistent allocations"};
    static const char *const names[CURVE_COUNT][2] = {
        {"sizes", "sizes_by_bytes"},
        {"temporary_sizes", "temporary_sizes_by_bytes"},
        {"persistent_sizes", "persistent_sizes_by_bytes"},
    };
    struct plot plot = plot_of_sizes(by_bytes);

    for (size_t i = 0; i < comparison->runs.count; i++) {
        const struct compared_run *run = &comparison->runs.items[i];
        const struct space_model *space = run->place.space;
        add_cdf(&plot, by_bytes ? &space->history->curves_by_bytes[curve] : &space->curves[curve],
                (enum ink)i, run->label);
    }
    if (plot.series.count)
        save_comparison(comparison, &plot, titles[curve], names[curve][by_bytes]);
}

static void add_run(struct comparison *comparison, const struct named_run *run,
                    struct process_space place, bool names_space)
{
    if (!place.space || !place.space->history)
        return;
    char *memory = figure_title_of(place.space->name);
    char *label = must_format("%s%s%s%s", run->name, names_space ? ", " : "",
                              names_space ? memory : "", caveat_of(place.process));
    free(memory);
    comparison->model = run->model;
    ARRAY_PUSH(comparison->runs, (struct compared_run){place, label});
}

/* Draws the comparison if it has two runs or more, and frees what it holds. */
static void finish_comparison(struct comparison *comparison, const char *name)
{
    char *part = file_name_part(name);
    char *stem = claim_name(&comparison->set->stems, must_format("compare_%s", part));

    comparison->stem = stem;
    if (comparison->runs.count > 1) {
        draw_bars(comparison);
        for (enum curve curve = 0; curve < CURVE_COUNT; curve++) {
            draw_curves(comparison, curve, false);
            draw_curves(comparison, curve, true);
        }
    }
    for (size_t i = 0; i < comparison->runs.count; i++)
        free(comparison->runs.items[i].label);
    free(comparison->runs.items);
    free(stem);
    free(part);
}

static struct process_space fullest_unless_empty(const struct model *model, const char *name)
{
    struct process_space fullest = fullest_in(model, name);

    return fullest.space && fullest.space->peak.bytes ? fullest : (struct process_space){0};
}

static void list_spaces(struct names *names, const struct model *model)
{
    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        for (size_t j = 0; j < process->spaces.count; j++)
            names_index(names, process->spaces.items[j].name);
    }
}

/* Compares the runs' main spaces if their names differ, as PyTorch's and TensorFlow's do. */
static void compare_main_spaces(struct figure_set *set, const struct named_run *runs, size_t count)
{
    struct comparison comparison = {.set = set, .title = "Each run's main kind of memory"};
    struct process_space *leads = must_calloc(count, sizeof(*leads));
    struct names names = {0};

    for (size_t i = 0; i < count; i++) {
        struct focus focus = focus_on(runs[i].model);
        leads[i] = focus.main;
        if (focus.main.space)
            names_index(&names, focus.main.space->name);
        focus_clear(&focus);
    }
    for (size_t i = 0; i < count && names.texts.count > 1; i++)
        add_run(&comparison, &runs[i], leads[i], true);
    finish_comparison(&comparison, "main");
    names_clear(&names);
    free(leads);
}

void draw_comparison(struct figure_set *set, const struct named_run *runs, size_t count)
{
    struct names spaces = {0};

    for (size_t i = 0; i < count; i++)
        list_spaces(&spaces, runs[i].model);
    for (size_t i = 0; i < spaces.texts.count; i++) {
        const char *name = spaces.texts.items[i];
        char *title = figure_title_of(name);
        struct comparison comparison = {.set = set, .title = title};

        for (size_t j = 0; j < count; j++)
            add_run(&comparison, &runs[j], fullest_unless_empty(runs[j].model, name), false);
        finish_comparison(&comparison, name);
        free(title);
    }
    compare_main_spaces(set, runs, count);
    names_clear(&spaces);
}
