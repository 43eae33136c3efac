#include "view/terminal/table_parts.h"

#include <inttypes.h>

#include "text/phrases.h"
#include "text/warnings.h"

void print_bytes_cell(FILE *out, uint64_t bytes, bool is_estimated)
{
    fprintf(out, "%*s", CELL_COLUMNS, bytes ? show_size(bytes, is_estimated).text : "0");
}

void print_count_cell(FILE *out, uint64_t count, bool is_estimated)
{
    struct phrase text =
        phrase_format("%s%s", is_estimated ? "~" : "", show_short_count(count).text);

    fprintf(out, " %*s", CELL_COLUMNS - 1, text.text);
}

void print_place(FILE *out, struct place place)
{
    const struct peak_model *peak = &place.space->peak;

    fprintf(out, "%s in %s (pid %" PRIu32, phrase_of(place.space->name, 40).text,
            program_phrase(place.process).text, place.process->pid);
    if (place.process->rank != NO_RANK)
        fprintf(out, ", rank %" PRId64, place.process->rank);
    fprintf(out, "): peak %s%s\n", show_size(peak->bytes, has_estimates(place.space)).text,
            when(place.process, peak->step, peak->time_us).text);
}

void print_coverage(FILE *out, const struct model *model)
{
    if (model->scope.min_size)
        fprintf(out, "Only blocks of %s or more count.\n", show_bytes(model->scope.min_size).text);
    if (model->scope.some_steps)
        fputs("Only blocks made in the chosen steps count, but peaks and levels include older "
              "ones.\n",
              out);
    if (coverage_note(model)) {
        fputs(scope_is_whole(&model->scope)
                  ? "Events are missing. What was made and freed in them counts only at the peak.\n"
                  : "Events are missing, and these figures cover only what was kept.\n",
              out);
    }
}
