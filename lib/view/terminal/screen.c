#include "view/terminal/screen.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "view/terminal/terminal.h"

int screen_columns(void)
{
    int columns = terminal_columns();

    return columns && columns < SCREEN_COLUMNS ? columns : SCREEN_COLUMNS;
}

static int columns_of(const struct screen *screen)
{
    return screen->columns ? screen->columns : screen_columns();
}

static const char *pending_of(const struct screen *screen)
{
    return screen->pending ? screen->pending : "";
}

void screen_add(struct screen *screen, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);

    char *longer = must_format("%s%s", pending_of(screen), text);
    free(text);
    free(screen->pending);
    screen->pending = longer;
}

void screen_left(struct screen *screen, int column, const char *text)
{
    int padding = column - text_width(pending_of(screen));

    screen_add(screen, "%*s%s", padding > 0 ? padding : 0, "", text);
}

void screen_right(struct screen *screen, int column, const char *text)
{
    screen_left(screen, column - text_width(text), text);
}

bool screen_has_room(const struct screen *screen, const char *text)
{
    return text_width(pending_of(screen)) + text_width(text) <= columns_of(screen);
}

static void push_row(struct screen *screen, int indent, const char *text, size_t length)
{
    while (length && text[length - 1] == ' ')
        length--;
    ARRAY_PUSH(screen->rows, must_format("%*s%.*s", indent, "", (int)length, text));
}

static void push_last_row(struct screen *screen, int indent, const char *text)
{
    int room = columns_of(screen) - indent;

    if (text_width(text) <= room) {
        push_row(screen, indent, text, strlen(text));
    } else {
        int length = (int)text_fitting(text, room - 3);
        ARRAY_PUSH(screen->rows, must_format("%*s%.*s...", indent, "", length, text));
    }
}

/* Whether this space lies between a number and its unit, or between "GPU" and its number. */
static bool joins_number(const char *text, size_t at)
{
    return isdigit((unsigned char)text[at - 1]) ||
           (at >= 3 && strncmp(text + at - 3, "GPU", 3) == 0 &&
            isdigit((unsigned char)text[at + 1]));
}

/* How many bytes go on the next row, which ends at a space where it can. */
static size_t length_of_row(const char *text, int room)
{
    size_t fitting = text_fitting(text, room);

    for (size_t end = fitting; end > fitting / 2; end--) {
        if (text[end] == ' ' && !joins_number(text, end))
            return end;
    }
    return fitting;
}

static void end_rows(struct screen *screen, int indent, int most_rows)
{
    const char *text = pending_of(screen);
    int margin = 0, columns = columns_of(screen);

    for (; most_rows > 1 && text_width(text) > columns - margin; most_rows--) {
        size_t length = length_of_row(text, columns - margin);
        push_row(screen, margin, text, length);
        text += length + strspn(text + length, " ");
        margin = indent;
    }
    push_last_row(screen, margin, text);
    free(screen->pending);
    screen->pending = NULL;
}

void screen_end_paragraph(struct screen *screen, int indent, int most_rows)
{
    int columns = columns_of(screen);

    if (columns < SCREEN_COLUMNS)
        most_rows = most_rows * SCREEN_COLUMNS / (columns - indent) + 1;
    end_rows(screen, indent, most_rows);
}

/* Padding marks a row as part of a table, which must not wrap. */
void screen_end_row(struct screen *screen)
{
    const char *text = pending_of(screen);

    if (*text == ' ' || strstr(text, "  "))
        end_rows(screen, 0, 1);
    else
        screen_end_paragraph(screen, 2, 1);
}

void screen_gap(struct screen *screen)
{
    if (screen->rows.count && *screen->rows.items[screen->rows.count - 1])
        screen_end_row(screen);
}

void screen_clear(struct screen *screen)
{
    for (size_t i = 0; i < screen->rows.count; i++)
        free(screen->rows.items[i]);
    free(screen->rows.items);
    free(screen->pending);
    *screen = (struct screen){0};
}

struct screen_stream {
    FILE *out;
    struct screen screen;
};

static void print_pending_row(struct screen_stream *sink)
{
    int columns = sink->screen.columns;

    screen_end_row(&sink->screen);
    for (size_t i = 0; i < sink->screen.rows.count; i++)
        terminal_print_row(sink->out, sink->screen.rows.items[i]);
    screen_clear(&sink->screen);
    sink->screen.columns = columns;
}

static ssize_t write_rows(void *cookie, const char *text, size_t size)
{
    struct screen_stream *sink = cookie;

    if (!sink->screen.columns)
        fwrite(text, 1, size, sink->out);
    for (const char *end = text + size; sink->screen.columns && text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));

        screen_add(&sink->screen, "%.*s", (int)((newline ? newline : end) - text), text);
        if (newline)
            print_pending_row(sink);
        text = newline ? newline + 1 : end;
    }
    return (ssize_t)size;
}

static int close_stream(void *cookie)
{
    struct screen_stream *sink = cookie;

    if (sink->screen.pending)
        print_pending_row(sink);
    free(sink);
    return 0;
}

FILE *screen_stream(FILE *out)
{
    struct screen_stream *sink = must_calloc(1, sizeof(*sink));

    *sink = (struct screen_stream){out, {.columns = terminal_columns()}};

    FILE *stream =
        fopencookie(sink, "w", (cookie_io_functions_t){.write = write_rows, .close = close_stream});
    if (!stream)
        out_of_memory();
    return stream;
}
