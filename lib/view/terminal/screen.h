/* Builds terminal output row by row, never wider than the screen. Users' text must be escaped
 * before it comes here. */
#pragma once

#include <stdio.h>

#include "base/memory.h"
#include "text/text.h"

#define SCREEN_COLUMNS 100

/* SCREEN_COLUMNS, or the terminal's width if that is less. */
int screen_columns(void);

/* All zeros is an empty screen. */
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

/* Ends the pending row as a paragraph: it is wrapped, and each row but the first is indented. Text
 * beyond `most_rows` is cut off with "...". A narrow terminal gets more rows in proportion. */
void screen_end_paragraph(struct screen *screen, int indent, int most_rows);

/* Adds an empty row, unless the screen is empty or already ends with one. */
void screen_gap(struct screen *screen);

void screen_clear(struct screen *screen);

/* Returns a stream for views that print their rows one by one. On a terminal, it fits each row to
 * the width as screen_end_row() does. The caller closes it, which leaves `out` open, and checks
 * `out` for write errors. */
FILE *screen_stream(FILE *out);
