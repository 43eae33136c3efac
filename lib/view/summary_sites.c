/* The lines that held the most at the peak of the space that leads. */
#include "analysis/sites.h"
#include "view/sections.h"
#include "view/site_text.h"

#define BYTES_COLUMN 11
#define SHARE_COLUMN 17
#define SITE_COLUMN 19
#define MOST_SITE_COLUMNS 48 /* where a line of source follows */
#define LEAST_PART 200       /* a smaller part of the peak is not worth a row */

static size_t rows_to_show(const struct space_model *space, size_t room)
{
    const struct site_row *rows = space->sites->rows.items;
    size_t count = 0;
    bool any_is_known = false;

    for (; count < space->sites->rows.count && count < room; count++) {
        if (rows[count].share.at_peak_bytes <= space->peak.bytes / LEAST_PART && count)
            break;
        any_is_known |= site_is_known(&rows[count].site);
    }
    return any_is_known ? count : 0;
}

static struct phrase place_of(const struct site *site)
{
    return site_phrase(site, site->source ? MOST_SITE_COLUMNS : SCREEN_COLUMNS - SITE_COLUMN);
}

static void add_title(struct screen *screen, const struct space_model *space, bool is_estimated)
{
    screen_gap(screen);
    screen_add(screen, "%s at its peak, by the line that made each block",
               space_phrase(space).text);
    if (is_estimated)
        screen_add(screen, " (~: small blocks are sampled)");
    screen_end_row(screen);
}

void add_sites(struct summary *summary)
{
    const struct space_model *space = summary->focus->lead.space;
    struct screen *screen = &summary->screen;

    if (!space || !space->sites || !space->peak.bytes)
        return;

    const struct site_row *rows = space->sites->rows.items;
    size_t count = rows_to_show(space, summary->room.sites);
    bool is_estimated = false;
    int width = 0;
    for (size_t i = 0; i < count; i++) {
        int own = text_width(place_of(&rows[i].site).text);

        width = own > width && own <= MOST_SITE_COLUMNS ? own : width;
        is_estimated |= rows[i].share.peak_is_estimated;
    }
    /* The row of roles, just above, serves as the title. */
    if (count && !space->roles.known)
        add_title(screen, space, is_estimated);
    for (size_t i = 0; i < count; i++) {
        const struct share *share = &rows[i].share;
        struct phrase place = place_of(&rows[i].site);
        int column = SITE_COLUMN + width + 3;

        screen_right(screen, BYTES_COLUMN,
                     show_size(share->at_peak_bytes, share->peak_is_estimated).text);
        screen_right(screen, SHARE_COLUMN,
                     show_share(share->at_peak_bytes, space->peak.bytes).text);
        screen_left(screen, SITE_COLUMN, place.text);
        if (text_width(place.text) <= width)
            screen_left(screen, column, site_detail(&rows[i].site, SCREEN_COLUMNS - column).text);
        screen_end_row(screen);
    }
}
