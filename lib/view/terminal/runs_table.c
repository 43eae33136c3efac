/* Several runs side by side, with a row for each. */
#include <time.h>

#include "text/phrases.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tables.h"

#define NAME_ROOM 28

enum runs_column {
    END_OF_NUMBER = 3,
    START_OF_TIME = 5,
    END_OF_RANKS = 28,
    END_OF_STEPS = 35,
    END_OF_STEP_TIME = 46,
    END_OF_PEAK = 57,
    START_OF_NAME = 72,
};

struct run_cells {
    struct phrase number, start, ranks, steps, step_time, peak, space, name;
};

static void add_cell(struct screen *table, int end, const struct phrase *cell)
{
    screen_add(table, " ");
    screen_right(table, end, cell->text);
}

static void add_cells(struct screen *table, const struct run_cells *cells)
{
    screen_right(table, END_OF_NUMBER, cells->number.text);
    screen_left(table, START_OF_TIME, cells->start.text);
    add_cell(table, END_OF_RANKS, &cells->ranks);
    add_cell(table, END_OF_STEPS, &cells->steps);
    add_cell(table, END_OF_STEP_TIME, &cells->step_time);
    add_cell(table, END_OF_PEAK, &cells->peak);
    screen_add(table, " %s ", cells->space.text);
    screen_left(table, START_OF_NAME, cells->name.text);
    screen_end_row(table);
}

static struct phrase start_phrase(const struct run_trace *trace)
{
    time_t seconds = (time_t)((trace->start_unix_us - trace->origin_us) / 1000000);
    struct phrase phrase = {"-"};
    struct tm local;

    if (localtime_r(&seconds, &local))
        strftime(phrase.text, sizeof(phrase.text), "%Y-%m-%d %H:%M", &local);
    return phrase;
}

void runs_table_add(struct screen *table, size_t number, const char *title,
                    const struct model *model)
{
    struct process_space main_space = main_space_of(main_process_of(model));
    const struct step_timing *timing = &main_space.process->step_info.timing;
    const struct run_model *run = &model->run;
    struct phrase none = {"-"};
    bool is_long = strlen(title) > NAME_ROOM;
    struct run_cells titles = {{"run"},       {"started"}, {"ranks"},  {"steps"},
                               {"step time"}, {"peak"},    {"memory"}, {"name"}};
    struct run_cells cells = {
        .number = phrase_format("%zu", number),
        .start = start_phrase(&run->traces.items[0]),
        .ranks = run->ranks.count ? show_count(run->ranks.count) : none,
        .steps = main_space.process->step_count ? show_count(main_space.process->step_count) : none,
        .step_time = timing->steps ? show_duration(timing->median_us) : none,
        .peak = main_space.space
                    ? show_size(main_space.space->peak.bytes, has_estimates(main_space.space))
                    : none,
        .space = main_space.space ? space_cell(main_space.space, 13) : none,
        .name = phrase_of(run->id   ? run->id
                          : is_long ? file_name_of(title)
                                    : title,
                          NAME_ROOM),
    };

    if (!table->rows.count)
        add_cells(table, &titles);
    add_cells(table, &cells);
}

void runs_table_finish(struct screen *table, FILE *out)
{
    if (table->rows.count > 2) {
        fputs("\nThese are separate runs. Each row shows a run's main process. Add --run N to see "
              "only one.\n",
              out);
        for (size_t i = 0; i < table->rows.count; i++)
            fprintf(out, "%s\n", table->rows.items[i]);
    }
    screen_clear(table);
}
