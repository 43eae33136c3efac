/* The result of --max-peak. */
#include <inttypes.h>
#include <stdlib.h>

#include "model/sites.h"
#include "text/phrases.h"
#include "text/site_text.h"
#include "view/terminal/screen.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tables.h"

#define SITES_SHOWN 5
#define SITE_COLUMN 20
#define SUM_NOTE "  That is the total of all processes at the same time."

static void print_sites(FILE *out, const struct space_model *space)
{
    const struct sites *sites = space->sites;

    for (size_t i = 0; i < sites->rows.count && i < SITES_SHOWN; i++) {
        const struct site_row *row = &sites->rows.items[i];
        uint64_t bytes = row->share.at_peak_bytes;
        if (bytes <= space->peak.bytes / 100)
            break;
        print_bytes_cell(out, bytes, row->share.peak_is_estimated);
        fprintf(out, "%6s  %s\n", show_share(bytes, space->peak.bytes).text,
                site_with_source(&row->site, screen_columns() - SITE_COLUMN).text);
    }
}

static void print_where(FILE *out, const struct budget_usage *usage)
{
    struct process_space fullest = usage->fullest;
    const struct untraced_process *untraced = usage->fullest_untraced;

    if (untraced) {
        fprintf(out, SUM_NOTE " The largest was not traced:\n  %s: peak %s\n",
                phrase_of(untraced_title(untraced).text, 3 * NAME_COLUMNS).text,
                show_bytes(untraced->peak_bytes).text);
        return;
    }
    fputs(usage->is_a_sum ? SUM_NOTE " The largest:\n  " : "  ", out);
    if (!fullest.space)
        fullest = main_space_of(fullest.process);
    if (!fullest.space) {
        fprintf(out, "%s (pid %" PRIu32 ")\n", program_phrase(usage->fullest.process).text,
                usage->fullest.process->pid);
        return;
    }
    print_place(out, fullest);
    print_sites(out, fullest.space);
}

void print_budget(FILE *out, const struct budget *budget, const struct budget_usage *usage,
                  const char *doubt)
{
    struct phrase name = space_heading(budget->space);
    uint64_t peak = usage->peak_bytes, limit = budget->limit_bytes;

    if (doubt) {
        char *reason = text_escaped(doubt);

        fprintf(out, "! %s may have gone over the limit of %s: the peak was %s or more.\n  %s\n",
                name.text, show_bytes(limit).text, show_bytes(peak).text, reason);
        free(reason);
        return;
    }
    if (peak <= limit) {
        fprintf(out, "%s stayed within the limit of %s: the peak was %s.\n", name.text,
                show_bytes(limit).text, show_bytes(peak).text);
        return;
    }
    fprintf(out, "! %s went over the limit of %s by %s: the peak was %s (%s bytes).\n", name.text,
            show_bytes(limit).text, show_bytes(peak - limit).text, show_bytes(peak).text,
            show_count(peak).text);
    print_where(out, usage);
}
