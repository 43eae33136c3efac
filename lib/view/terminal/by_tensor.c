/* The output of --by module and --by tensor: a table for each space, and the notes around them. */
#include <stdlib.h>

#include "text/phrases.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tensor_table.h"

#define TENSOR_ROWS 20 /* unless all are asked for */

static bool has_facts(const struct space_model *space, enum grouping by)
{
    const struct tensors *tensors = space->tensors;

    if (!tensors)
        return false;
    return by == BY_MODULE ? tensors->model_count > 0 : tensors->shaped_bytes > 0;
}

static void add_tensors(struct screen *screen, const struct space_model *space, bool is_whole)
{
    struct tensor_groups groups = tensors_folded(space->tensors);
    size_t count = groups.list.count;
    size_t shown = is_whole || count <= TENSOR_ROWS + 1 ? count : TENSOR_ROWS;
    uint64_t rest = 0;

    add_tensor_table(screen, space, groups.list.items, shown, true);
    for (size_t i = shown; i < count; i++)
        rest += groups.list.items[i].blocks.bytes;
    if (shown < count)
        add_tensor_remainder(screen, space, rest,
                             more_rows_phrase(count - shown, space->name).text);
    if (space->tensors->mapped_parameter_bytes) {
        screen_add(screen,
                   "Another %s of parameters lie in a memory-mapped file; --by module shows them.",
                   show_bytes(space->tensors->mapped_parameter_bytes).text);
        screen_end_row(screen);
    }
    tensor_groups_clear(&groups);
}

static void print_table(FILE *out, struct process_space place, enum grouping by, int columns,
                        bool is_whole)
{
    struct screen screen = {.columns = columns};
    bool has_folds = false;

    if (by == BY_MODULE)
        add_module_table(&screen, place.space, is_whole);
    else
        add_tensors(&screen, place.space, is_whole);
    print_place(out, place);
    for (size_t i = 0; i < screen.rows.count; i++) {
        fprintf(out, "%s\n", screen.rows.items[i]);
        has_folds |= strstr(screen.rows.items[i], ".*") != NULL;
    }
    if (has_folds)
        fputs("A * stands for every number in that place, so the row adds up all those modules.\n",
              out);
    if (place.space->roles.inferred)
        fputs("The roles are inferred from when each tensor was allocated and freed, and may be "
              "wrong.\n",
              out);
    screen_clear(&screen);
}

static void print_why_not(FILE *out, const struct focus *focus, enum grouping by, bool some_spaces)
{
    bool has_tensors = false, has_shapes = false;

    for (size_t i = 0; i < focus->spaces.count; i++) {
        has_tensors |= focus->spaces.items[i]->kind == SPACE_FRAMEWORK_POOL;
        has_shapes |= has_facts(focus->spaces.items[i], BY_TENSOR);
    }
    if (!has_tensors) {
        fprintf(out, "--by %s shows PyTorch's or TensorFlow's tensors, and %s.\n",
                grouping_name(by),
                some_spaces ? "--space chose other memory" : "this process has none");
        fprintf(out, "%s --by line instead.\n", some_spaces ? "Leave out --space, or try" : "Try");
        return;
    }
    if (has_shapes) {
        fputs("No tensor at the peak belongs to a module whose name is known. Try --by tensor or "
              "--by line.\nNames need Python 3.10 or later, no MEMTRACE_PROBE=0, and a main thread "
              "that runs Python code.\n",
              out);
    } else {
        fprintf(out, "The trace has no %s for the tensors at the peak. Try --by op or --by line.\n",
                by == BY_MODULE ? "modules" : "shapes");
        fputs("If an older memtrace recorded it, run the job again with this one.\n", out);
    }
    for (size_t i = 0; i < focus->main.process->notices.count; i++) {
        char *notice = text_escaped(focus->main.process->notices.items[i]);

        fprintf(out, "Note: %s\n", notice);
        free(notice);
    }
}

void print_tensor_tables(FILE *out, const struct focus *focus, enum grouping by, int columns,
                         bool is_whole)
{
    bool any = false;

    for (size_t i = 0; i < focus->spaces.count; i++) {
        const struct space_model *space = focus->spaces.items[i];

        if (has_facts(space, by)) {
            if (any)
                fputc('\n', out);
            print_table(out, (struct process_space){focus->main.process, space}, by, columns,
                        is_whole);
            any = true;
        }
    }
    if (!any)
        print_why_not(out, focus, by, is_whole);
}
