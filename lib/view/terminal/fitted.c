#include "view/terminal/fitted.h"

#include <stdlib.h>
#include <string.h>

#include "view/terminal/screen.h"
#include "view/terminal/terminal.h"

struct fitter {
    FILE *out;
    struct screen screen;
};

static void end_row(struct fitter *fitter)
{
    int columns = fitter->screen.columns;

    screen_end_row(&fitter->screen);
    for (size_t i = 0; i < fitter->screen.rows.count; i++)
        terminal_print_row(fitter->out, fitter->screen.rows.items[i]);
    screen_clear(&fitter->screen);
    fitter->screen.columns = columns;
}

static ssize_t write_rows(void *cookie, const char *text, size_t size)
{
    struct fitter *fitter = cookie;

    if (!fitter->screen.columns)
        fwrite(text, 1, size, fitter->out);
    for (const char *end = text + size; fitter->screen.columns && text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));

        screen_add(&fitter->screen, "%.*s", (int)((newline ? newline : end) - text), text);
        if (newline)
            end_row(fitter);
        text = newline ? newline + 1 : end;
    }
    return (ssize_t)size;
}

static int close_fitter(void *cookie)
{
    struct fitter *fitter = cookie;

    if (fitter->screen.pending)
        end_row(fitter);
    free(fitter);
    return 0;
}

FILE *fitted_stream(FILE *out)
{
    struct fitter *fitter = must_calloc(1, sizeof(*fitter));

    *fitter = (struct fitter){out, {.columns = terminal_columns()}};

    FILE *stream = fopencookie(fitter, "w",
                               (cookie_io_functions_t){.write = write_rows, .close = close_fitter});
    if (!stream)
        out_of_memory();
    return stream;
}
