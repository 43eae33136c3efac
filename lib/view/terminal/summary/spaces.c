/* The summary's table of the lead's spaces. */
#include <inttypes.h>

#include "query/series.h"
#include "view/terminal/summary/sections.h"

enum column {
    COLUMN_PEAK,
    COLUMN_STEP,
    COLUMN_TEMPORARY,
    COLUMN_PERSISTENT,
    COLUMN_UNDECIDED,
    COLUMN_LIVE,
    COLUMN_BLOCKS,
    COLUMN_COUNT,
};

static const int column_widths[COLUMN_COUNT] = {10, 9, 11, 12, 11, 12, 13};

/* Where the names end. The columns follow. */
static int names_end(const struct summary *summary, size_t shown)
{
    int widest = 10;

    for (size_t i = 0; i < shown; i++) {
        int width = text_width(space_phrase(summary->focus->spaces.items[i]).text);
        widest = width > widest ? width : widest;
    }
    return 2 + widest;
}

/* A narrow terminal gets the first columns, whole. */
static void add_table_row(struct screen *screen, int column, const char *name,
                          const struct phrase cells[COLUMN_COUNT])
{
    screen_left(screen, 2, name);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        column += column_widths[i];
        if (column > screen_columns())
            break;
        screen_add(screen, " ");
        screen_right(screen, column, cells[i].text);
    }
    screen_end_row(screen);
}

static struct phrase class_cell(const struct space_model *space, enum block_class class_id)
{
    if (!space->peak.split_known)
        return phrase_format("unknown");
    return show_size(space->peak.class_bytes[class_id], has_estimates(space));
}

static struct phrase blocks_cell(const struct process_model *process,
                                 const struct space_model *space)
{
    size_t steps = process->steps.count;

    if (!steps)
        return show_short_count(space->allocations.count);
    uint64_t blocks = series_of(process, space, 0, steps).allocations.count;
    if (blocks && blocks < steps)
        return phrase_format("<1");
    return show_short_count((blocks + steps / 2) / steps);
}

static void add_space_row(struct screen *screen, int column, const struct process_model *process,
                          const struct space_model *space)
{
    const struct peak_model *peak = &space->peak;
    const struct phrase cells[COLUMN_COUNT] = {
        [COLUMN_PEAK] = show_size(peak->bytes, has_estimates(space)),
        [COLUMN_STEP] =
            peak->step == NO_STEP ? phrase_format("-") : phrase_format("%" PRId64, peak->step),
        [COLUMN_TEMPORARY] = class_cell(space, CLASS_TEMPORARY),
        [COLUMN_PERSISTENT] = class_cell(space, CLASS_PERSISTENT),
        [COLUMN_UNDECIDED] = class_cell(space, CLASS_UNDECIDED),
        [COLUMN_LIVE] = show_size(space->live_at_end.bytes, has_estimates(space)),
        [COLUMN_BLOCKS] = blocks_cell(process, space),
    };

    add_table_row(screen, column, space_phrase(space).text, cells);
}

/* Says which of the rows must not be added, and which are not quite what they seem. */
static void add_kind_notes(struct screen *screen, const struct focus *focus, size_t shown)
{
    bool has_pool = false, has_addresses = false, has_registered = false, has_estimate = false;

    for (size_t i = 0; i < shown; i++) {
        const struct space_model *space = focus->spaces.items[i];
        has_pool |= is_pool(space->kind) && shown > 1;
        has_addresses |= space->kind == SPACE_ADDRESSES;
        has_registered |= (space->traits & BLOCK_REGISTERED) && shown > 1;
        has_estimate |= has_estimates(space);
    }
    if (!has_pool && !has_addresses && !has_registered && !has_estimate)
        return;
    screen_add(screen, " ");
    if (has_pool || has_registered) {
        screen_add(screen, " %s inside other spaces: do not add them.",
                   !has_registered ? "Pools lie"
                   : has_pool      ? "Pools and registered pinned blocks lie"
                                   : "Registered pinned blocks lie");
    }
    if (has_addresses)
        screen_add(screen, " mmap and shm are address space, not use.");
    if (has_estimate)
        screen_add(screen, " ~ marks an estimate: CUDA does not tell an array's size.");
    screen_end_paragraph(screen, 2, 2);
}

static void add_hidden_spaces(struct screen *screen, const struct focus *focus, size_t shown)
{
    screen_add(screen, "  and %s more spaces", show_count(focus->spaces.count - shown).text);
    for (size_t i = shown; i < focus->spaces.count; i++) {
        const struct space_model *space = focus->spaces.items[i];
        struct phrase entry =
            phrase_format("%s %s %s%s", i == shown ? ":" : ",", space_phrase(space).text,
                          show_size(space->peak.bytes, has_estimates(space)).text,
                          space->kind == SPACE_ADDRESSES ? " of addresses" : "");
        if (!screen_has_room(screen, phrase_format("%s, ...", entry.text).text)) {
            screen_add(screen, ", ...");
            break;
        }
        screen_add(screen, "%s", entry.text);
    }
    screen_end_row(screen);
}

static void add_table_notes(struct summary *summary, size_t shown)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;

    if (shown < focus->spaces.count)
        add_hidden_spaces(screen, focus, shown);
    add_kind_notes(screen, focus, shown);
    if (classes_are_guessed(focus->lead.process)) {
        screen_add(screen, "  With no steps, persistent is a guess: live for half the run or more. "
                           "To get steps, use "
                           "--step-at FUNCTION, or mark them: `with memtrace.step():` in Python, "
                           "`memtrace_step_begin()` in C.");
        screen_end_paragraph(screen, 2, 2);
    }
}

static void add_parts_title(struct screen *screen, int column, bool is_guessed)
{
    const char *title =
        is_guessed ? "--- the peak's parts, guessed --" : "------- the peak's parts -------";

    column += column_widths[COLUMN_PEAK] + column_widths[COLUMN_STEP] + 2;
    if (column + text_width(title) <= screen_columns()) {
        screen_left(screen, column, title);
        screen_end_row(screen);
    }
}

void add_spaces(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    const struct process_model *lead = focus->lead.process;
    struct screen *screen = &summary->screen;
    size_t shown = shown_of(focus->spaces.count, summary->room.spaces);
    int column = names_end(summary, shown);
    const struct phrase titles[COLUMN_COUNT] = {
        [COLUMN_PEAK] = {"peak"},
        [COLUMN_STEP] = {"in step"},
        [COLUMN_TEMPORARY] = {"temporary"},
        [COLUMN_PERSISTENT] = {"persistent"},
        [COLUMN_UNDECIDED] = {"undecided"},
        [COLUMN_LIVE] = {"at the end"},
        [COLUMN_BLOCKS] = phrase_format(lead->steps.count ? "blocks/step" : "blocks"),
    };

    if (!shown)
        return;
    screen_gap(screen);
    add_parts_title(screen, column, classes_are_guessed(lead));
    add_table_row(screen, column, "space", titles);
    for (size_t i = 0; i < shown; i++)
        add_space_row(screen, column, lead, focus->spaces.items[i]);
    add_table_notes(summary, shown);
}
