/* Builds terminal output row by row, never wider than the screen. Users' text must be escaped
 * before it comes here. */
#pragma once

#include <stdio.h>

#include "base/memory.h"
#include "text/text.h"

#define SCREEN_COLUMNS 100

/* That, or the terminal's width if it is less. */
int screen_columns(void);

/* All zeros is an empty one. */
struct screen {
    ARRAY(char *) rows;
    char *pending; /* the row being built, or NULL */
    int columns;   /* or 0 for screen_columns() */
};

/* Appends to the pending row. */
__attribute__((format(printf, 2, 3))) void screen_add(struct screen *screen, const char *format,
                                                      ...);

/* Pads the pending row, then appends text that begins, or ends, at this column. */
void screen_left(struct screen *screen, int column, const char *text);
void screen_right(struct screen *screen, int column, const char *text);

bool screen_has_room(const struct screen *screen, const char *text);

/* Ends the pending row, cut to the screen's width. On a narrow terminal, a sentence wraps. */
void screen_end_row(struct screen *screen);

/* Ends it as a paragraph of at most so many full rows, all but the first indented. */
void screen_end_paragraph(struct screen *screen, int indent, int most_rows);

/* An empty row, unless the last one is. */
void screen_gap(struct screen *screen);

void screen_clear(struct screen *screen);

/* The caller closes the result, which leaves `out` open. Write errors stay in `out`. */
FILE *screen_stream(FILE *out);
