/* The tables of --diff. */
#include <inttypes.h>

#include "text/notes.h"
#include "text/phrases.h"
#include "text/site_text.h"
#include "text/tensor_text.h"
#include "view/terminal/screen.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tables.h"

#define CHANGE_COLUMNS (CELL_COLUMNS + 2)
#define LABEL_COLUMN (CHANGE_COLUMNS + 2 * CELL_COLUMNS + 2)
#define SITES_SHOWN 8
#define TENSORS_SHOWN 6 /* and as many modules */
#define SITES_SHOWN_BY_TOTAL 3
#define SMALL_PART 200 /* a change under 1/200 of the total may be only sampling noise */

struct labelled_change {
    const char *label;
    struct change change;
};

static struct phrase signed_bytes(struct change change, bool is_estimated)
{
    if (!size_of_change(change))
        return (struct phrase){"0"};
    return phrase_format("%s%c%s", is_estimated ? "~" : "", change.now > change.base ? '+' : '-',
                         show_bytes(size_of_change(change)).text);
}

static struct phrase signed_share(struct change change)
{
    if (!change.base || !size_of_change(change))
        return (struct phrase){""};
    return phrase_format(" (%+.1f%%)",
                         100 * ((double)change.now - (double)change.base) / (double)change.base);
}

static void print_row(FILE *out, struct change change, bool is_estimated, const char *label)
{
    fprintf(out, "%*s", CHANGE_COLUMNS, signed_bytes(change, is_estimated).text);
    print_bytes_cell(out, change.base, false);
    print_bytes_cell(out, change.now, false);
    fprintf(out, "  %s\n", label);
}

/* Prints the parts that changed, largest change first, and zeroes them. */
static void print_parts(FILE *out, struct labelled_change *parts, size_t count)
{
    for (size_t left = count; left; left--) {
        struct labelled_change *largest = parts;

        for (size_t i = 1; i < count; i++) {
            if (size_of_change(parts[i].change) > size_of_change(largest->change))
                largest = &parts[i];
        }
        if (size_of_change(largest->change))
            print_row(out, largest->change, false, phrase_format("  %s", largest->label).text);
        largest->change = (struct change){0};
    }
}

static void print_classes_and_roles(FILE *out, const struct space_change *space)
{
    struct labelled_change classes[CLASS_COUNT], roles[ROLE_COUNT];

    for (int i = 0; i < CLASS_COUNT; i++)
        classes[i] = (struct labelled_change){lifetime_label(i), space->class_bytes[i]};
    for (int i = 0; i < ROLE_COUNT; i++)
        roles[i] = (struct labelled_change){role_name(i), space->role_bytes[i]};
    print_parts(out, classes, space->has_classes ? CLASS_COUNT : 0);
    print_parts(out, roles, space->has_roles ? ROLE_COUNT : 0);
}

static struct phrase site_label(const struct site_change *change)
{
    const struct site *base = change->base_site, *site = change->site ? change->site : base;
    struct phrase note = {""};

    if (!base || !change->site)
        note = phrase_format(" (%s)", base ? "gone" : "new");
    else if (base->line && base->line != site->line)
        note = phrase_format(" (was line %" PRIu32 ")", base->line);

    int room = screen_columns() - LABEL_COLUMN - 2 - text_width(note.text);
    struct phrase name = site_phrase(site, room);
    room -= text_width(name.text) + 3;
    struct phrase detail = room >= 12 ? site_detail(site, room) : (struct phrase){""};
    return phrase_format("  %s%s%s%s", name.text, note.text, *detail.text ? "   " : "",
                         detail.text);
}

static bool print_sites_at_peak(FILE *out, const struct space_change *space, bool is_whole)
{
    uint64_t least = is_whole ? 0 : space->peak_bytes.now / SMALL_PART;
    struct change rest = {0};
    size_t left_out = 0;
    bool has_estimates = false;

    for (size_t i = 0; i < space->sites.count; i++) {
        const struct site_change *site = &space->sites.items[i];
        uint64_t size = size_of_change(site->at_peak_bytes);

        if (size && (is_whole || (i < SITES_SHOWN && (size > least || !site->is_estimated)))) {
            print_row(out, site->at_peak_bytes, site->is_estimated, site_label(site).text);
            has_estimates |= site->is_estimated;
        } else if (size) {
            rest.base += site->at_peak_bytes.base;
            rest.now += site->at_peak_bytes.now;
            left_out++;
        }
    }
    if (left_out)
        print_row(out, rest, false,
                  phrase_format("  %s", more_rows_phrase(left_out, space->name).text).text);
    return has_estimates;
}

static struct phrase module_label(const struct space_change *space, size_t index, int room)
{
    const struct module_change *module = &space->modules.items[index];
    bool names_model = path_needs_model(module->path, space->paths_are_ambiguous);

    return module_phrase(names_model ? module->model : NULL, module->path, room);
}

static struct phrase tensor_change_label(const struct tensor_change *tensor, int room)
{
    struct phrase label =
        phrase_format("%s %s", shape_phrase(tensor->dtype, tensor->shape, SCREEN_COLUMNS).text,
                      role_name(tensor->role));
    struct phrase longer =
        phrase_format("%s, count %s to %s", label.text, show_count(tensor->count.base).text,
                      show_count(tensor->count.now).text);

    return text_width(longer.text) <= room ? longer : label;
}

/* Prints the largest changes among the modules, or else among the shapes. */
static void print_tensor_changes(FILE *out, const struct space_change *space, bool by_module,
                                 bool is_whole)
{
    size_t count = by_module ? space->modules.count : space->tensors.count;
    size_t shown = is_whole || count <= TENSORS_SHOWN + 1 ? count : TENSORS_SHOWN;
    int room = screen_columns() - LABEL_COLUMN - 4;
    struct change rest = {0};

    if (count)
        fprintf(out, "%*s  by %s:\n", LABEL_COLUMN, "", by_module ? "module" : "shape");
    for (size_t i = 0; i < count; i++) {
        struct change change = by_module ? space->modules.items[i].at_peak_bytes
                                         : space->tensors.items[i].at_peak_bytes;

        if (i < shown) {
            struct phrase label = by_module ? module_label(space, i, room)
                                            : tensor_change_label(&space->tensors.items[i], room);
            print_row(out, change, false, phrase_format("    %s", label.text).text);
        } else {
            rest.base += change.base;
            rest.now += change.now;
        }
    }
    if (shown < count)
        print_row(out, rest, false,
                  phrase_format("    %s", more_rows_phrase(count - shown, space->name).text).text);
}

/* A line can allocate and free far more than before without changing the peak, so the totals get
 * rows of their own. */
static void print_total_allocated(FILE *out, const struct space_change *space)
{
    uint64_t total = size_of_change(space->allocated_bytes), below = UINT64_MAX;

    if (total <= space->allocated_bytes.base / SMALL_PART)
        return;
    print_row(
        out, space->allocated_bytes, false,
        phrase_format("total allocated during the run%s", signed_share(space->allocated_bytes).text)
            .text);
    for (int shown = 0; shown < SITES_SHOWN_BY_TOTAL;) {
        uint64_t next = 0;

        for (size_t i = 0; i < space->sites.count; i++) {
            uint64_t size = size_of_change(space->sites.items[i].allocated_bytes);
            next = size < below && size > next ? size : next;
        }
        if (next <= total / 10)
            return;
        for (size_t i = 0; i < space->sites.count && shown < SITES_SHOWN_BY_TOTAL; i++) {
            const struct site_change *site = &space->sites.items[i];
            if (size_of_change(site->allocated_bytes) == next) {
                print_row(out, site->allocated_bytes, false, site_label(site).text);
                shown++;
            }
        }
        below = next;
    }
}

static bool has_changed(const struct space_change *space)
{
    return space->sites.count || size_of_change(space->peak_bytes) ||
           size_of_change(space->job_peak_bytes) || space->modules.count || space->tensors.count ||
           (space->has_modules && size_of_change(space->mapped_parameter_bytes));
}

static bool print_space(FILE *out, const struct difference *difference,
                        const struct space_change *space, bool is_whole)
{
    struct phrase name = space_heading(space->name);

    if (!has_changed(space)) {
        fprintf(out, "\n%s: no change, with a peak of %s\n", name.text,
                show_bytes(space->peak_bytes.now).text);
        return false;
    }
    fprintf(out, "\n%*s%*s%*s  %s%s\n", CHANGE_COLUMNS, "change", CELL_COLUMNS, "before",
            CELL_COLUMNS, "after", name.text,
            !space->in_base  ? " (new)"
            : !space->in_run ? " (gone)"
                             : "");
    print_row(out, space->peak_bytes, false,
              phrase_format("peak%s", signed_share(space->peak_bytes).text).text);
    print_classes_and_roles(out, space);

    bool has_estimates = print_sites_at_peak(out, space, is_whole);
    print_tensor_changes(out, space, true, is_whole);
    print_tensor_changes(out, space, false, is_whole);
    if (space->has_modules && size_of_change(space->mapped_parameter_bytes))
        print_row(out, space->mapped_parameter_bytes, false, "memory-mapped parameters");
    if (difference->has_several_processes && size_of_change(space->job_peak_bytes))
        print_row(out, space->job_peak_bytes, false, "peak of all processes together");
    print_total_allocated(out, space);
    return has_estimates;
}

static void print_run(FILE *out, const char *label, const char *title,
                      const struct process_model *process)
{
    fprintf(out, "%s %s, %s (pid %" PRIu32 "), %s\n", label, phrase_of(title, 30).text,
            program_phrase(process).text, process->pid, steps_phrase(process).text);
}

void print_difference(FILE *out, const struct difference *difference, const char *base_title,
                      const char *title, bool is_whole)
{
    struct change pss = difference->job_pss_bytes;
    bool has_estimates = false, has_parts = false;

    print_run(out, "Before:", base_title, difference->base);
    print_run(out, "After: ", title, difference->process);
    for (size_t i = 0; i < difference->spaces.count; i++) {
        has_estimates |= print_space(out, difference, &difference->spaces.items[i], is_whole);
        has_parts |= has_changed(&difference->spaces.items[i]);
    }
    if (!is_whole && is_known(pss.base) && is_known(pss.now))
        fprintf(out, "\nThe whole job's peak RAM use went from %s to %s.\n",
                show_bytes(pss.base).text, show_bytes(pss.now).text);
    if (has_parts)
        fprintf(out,
                "\nIndented rows split the row above them in several ways, so do not add them all "
                "up.\n%s\n",
                note_on_lifetimes(difference->process));
    if (has_estimates)
        fputs(SAMPLING_NOTE, out);
}
