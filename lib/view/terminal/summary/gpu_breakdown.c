/* The GPU memory breakdown: how much of each GPU was tensors, cached memory and other libraries, at
 * a failure and at the peak. */
#include <inttypes.h>
#include <stdlib.h>

#include "view/terminal/summary/sections.h"

#define LABEL_COLUMNS 39
#define CELLS 5
#define LEAST_LABEL_COLUMNS 30
#define NARROW_CELL_COLUMNS 10

static const int cell_widths[CELLS] = {10, 14, 17, 10, 10};

/* A narrow terminal gets shorter titles and labels, so that it shows every figure. */
static bool is_narrow(void)
{
    return screen_columns() < SCREEN_COLUMNS;
}

static int label_columns(void)
{
    return is_narrow() ? LEAST_LABEL_COLUMNS : LABEL_COLUMNS;
}

struct breakdown_row {
    const struct process_model *process;
    const struct device_model *device;
    const struct breakdown *breakdown;
    const char *moment;
    bool peak_is_gone;
};

struct breakdown_rows {
    ARRAY(struct breakdown_row) list;
};

/* The last failure on this GPU that the program got as an error, or NULL. */
static const struct failure *last_failure_on(const struct process_model *process,
                                             const struct device_model *device)
{
    const struct failure *latest = NULL;

    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct failure *last = last_unrecovered(&process->spaces.items[i]);
        if (last && last->cause != CAUSE_NONE && last->gpu_state.ordinal == device->ordinal &&
            (!latest || last->time_us >= latest->time_us))
            latest = last;
    }
    return latest;
}

/* Adds up to `most` rows for one GPU, with the most useful moment first. */
static void list_moments(struct breakdown_rows *rows, const struct focus *focus,
                         struct breakdown_row row, size_t most)
{
    const struct device_model *device = row.device;
    const struct failure *failure = last_failure_on(row.process, device);
    bool has_pool_peak = device->at_pool_peak.tensor_bytes > 0;
    bool one_peak = has_pool_peak && device->at_pool_peak.total_bytes == device->peak_bytes;
    bool gone = device->peak_is_gone || device->pool_peak_is_gone;

    if (failure && row.process == focus->failed_in.process && focus->failure->cause != CAUSE_NONE &&
        focus->failure->gpu_state.ordinal == device->ordinal)
        failure = focus->failure;
    const struct {
        bool shown;
        const struct breakdown *breakdown;
        const char *name;
        bool peak_is_gone;
    } moments[] = {
        {failure != NULL, failure ? &failure->gpu_state.breakdown : NULL, "the failure", false},
        {one_peak, &device->at_pool_peak, "its peak", gone},
        {has_pool_peak && !one_peak, &device->at_pool_peak, "the tensor peak",
         device->pool_peak_is_gone},
        {device->peak_bytes && !one_peak, &device->at_peak, "its peak", device->peak_is_gone},
    };
    for (size_t i = 0; i < COUNT_OF(moments) && most; i++) {
        if (moments[i].shown) {
            row.breakdown = moments[i].breakdown;
            row.moment = moments[i].name;
            row.peak_is_gone = moments[i].peak_is_gone;
            ARRAY_PUSH(rows->list, row);
            most--;
        }
    }
}

static void list_process(struct breakdown_rows *rows, const struct focus *focus,
                         const struct process_model *process, size_t most_each)
{
    for (size_t i = 0; i < process->devices.count; i++) {
        const struct device_model *device = &process->devices.items[i];
        if (device->has_pool)
            list_moments(rows, focus, (struct breakdown_row){.process = process, .device = device},
                         most_each);
    }
}

/* The main process's GPUs come first. Other processes get one row for each GPU, starting with a
 * process whose allocation failed. */
static struct breakdown_rows rows_of(const struct summary *summary, size_t most_each)
{
    const struct focus *focus = summary->focus;
    const struct process_model *main_process = focus->main.process,
                               *failed = focus->failed_in.process;
    struct breakdown_rows rows = {0};

    list_process(&rows, focus, main_process, most_each);
    if (failed && failed != main_process)
        list_process(&rows, focus, failed, 1);
    for (size_t i = 0; i < summary->model->processes.count; i++) {
        const struct process_model *process = &summary->model->processes.items[i];
        if (process != main_process && process != failed)
            list_process(&rows, focus, process, 1);
    }
    return rows;
}

static void add_cells(struct screen *screen, const struct phrase cells[CELLS])
{
    int column = label_columns();

    for (int i = 0; i < CELLS; i++) {
        column += is_narrow() ? NARROW_CELL_COLUMNS : cell_widths[i];
        screen_right(screen, column, cells[i].text);
    }
    screen_end_row(screen);
}

static struct phrase size_cell(uint64_t bytes, bool estimated)
{
    return is_known(bytes) ? show_size(bytes, estimated) : phrase_format("unknown");
}

static struct phrase label_of(const struct breakdown_row *row,
                              const struct process_model *main_process)
{
    const struct process_model *process = row->process;
    struct phrase label = phrase_format("  GPU %" PRIu32 " at %s%s", row->device->ordinal,
                                        row->moment, row->peak_is_gone ? "*" : "");
    struct phrase longer = label;

    if (process != main_process && process->rank != NO_RANK)
        longer = phrase_format("%s, rank %" PRId64, label.text, process->rank);
    else if (process != main_process)
        longer = phrase_format("%s, pid %" PRIu32, label.text, process->pid);
    else if (row->breakdown->step != NO_STEP)
        longer = phrase_format("%s, step %" PRId64, label.text, row->breakdown->step);
    return process != main_process || text_width(longer.text) <= label_columns()
               ? phrase_of(longer.text, label_columns())
               : label;
}

void add_cuda_cache(struct screen *screen, const struct breakdown *breakdown)
{
    if (is_known(breakdown->driver_spare_bytes) && breakdown->driver_spare_bytes)
        screen_add(screen, " CUDA's own cache (cudaMallocAsync) held another %s.",
                   show_bytes(breakdown->driver_spare_bytes).text);
}

static void add_row(struct screen *screen, const struct breakdown_row *row,
                    const struct process_model *main_process)
{
    const struct breakdown *breakdown = row->breakdown;
    const struct phrase cells[CELLS] = {
        show_bytes(breakdown->tensor_bytes),
        size_cell(breakdown->cached_bytes, breakdown->cached_is_guessed),
        size_cell(breakdown->other_bytes, breakdown->cached_is_guessed || breakdown->has_estimates),
        size_cell(breakdown->total_bytes, breakdown->has_estimates),
        size_cell(row->device->capacity_bytes, false),
    };

    screen_add(screen, "%s", label_of(row, main_process).text);
    add_cells(screen, cells);
    if (row->process != main_process)
        return;
    if (breakdown->unmapped_bytes)
        screen_add(screen, " The total includes %s that was reserved but not mapped.",
                   show_bytes(breakdown->unmapped_bytes).text);
    add_cuda_cache(screen, breakdown);
    if (screen->pending)
        screen_end_paragraph(screen, 1, 2);
}

void add_gpu_breakdown(struct summary *summary)
{
    static const struct phrase titles[CELLS] = {
        {"tensors"}, {"unused cache"}, {"other libraries"}, {"total"}, {"capacity"},
    };
    static const struct phrase short_titles[CELLS] = {
        {"tensors"}, {"cache"}, {"other"}, {"total"}, {"capacity"},
    };
    struct screen *screen = &summary->screen;
    struct breakdown_rows rows = rows_of(summary, SIZE_MAX);
    bool peak_is_gone = false;

    if (shown_of(rows.list.count, summary->limits.breakdown) < rows.list.count) {
        free(rows.list.items);
        rows = rows_of(summary, 1);
    }
    size_t shown = shown_of(rows.list.count, summary->limits.breakdown);
    if (shown) {
        screen_gap(screen);
        screen_add(screen, "GPU memory breakdown%s",
                   summary->model->scope.min_size ? " (all sizes)" : "");
        add_cells(screen, is_narrow() ? short_titles : titles);
    }
    for (size_t i = 0; i < shown; i++) {
        add_row(screen, &rows.list.items[i], summary->focus->main.process);
        peak_is_gone |= rows.list.items[i].peak_is_gone;
    }
    if (peak_is_gone) {
        screen_add(screen, "  * The trace no longer has the true peak, so this is the highest "
                           "point that it still has.");
        screen_end_paragraph(screen, 2, 1);
    }
    if (shown < rows.list.count) {
        screen_add(screen, "  and %s more GPUs (see --space, --pid and --json)",
                   show_count(rows.list.count - shown).text);
        screen_end_row(screen);
    }
    free(rows.list.items);
}
