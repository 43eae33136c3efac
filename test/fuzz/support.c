#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/recover.h"
#include "fuzz.h"
#include "run/analyse.h"
#include "steps/prescan.h"
#include "trace/frame.h"
#include "view/json/json.h"
#include "view/terminal/summary/summary.h"

static char *folder;

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static void remove_scratch_folder(void)
{
    nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    if (!folder) {
        folder = must_format("%s/memtrace-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        if (!mkdtemp(folder))
            abort();
        atexit(remove_scratch_folder);
    }
    return folder;
}

void append_frame(struct cursor content, struct buffer *out)
{
    static ZSTD_CCtx *compressor;
    size_t size = (size_t)(content.end - content.at);

    if (!compressor)
        compressor = frame_compressor(-5);
    if (size)
        frame_compress(compressor, content.at, &size, 1, out);
}

static void check_order_of_time(const struct trace_reader *reader)
{
    struct trace_reader *preview = trace_reader_preview(reader);
    uint64_t time_us = 0;

    for (struct event event; trace_reader_next(preview, &event); time_us = event.time_us) {
        if (event.time_us < time_us)
            abort();
    }
    trace_reader_close(preview);
}

void report_on(const char *path, uint8_t options)
{
    static FILE *nowhere;
    char *error = NULL;
    struct trace_reader *reader = trace_open(path, &error);
    struct scope scope = {
        .min_size = options & 1 ? 100 : 0,
        .some_steps = options & 2,
        .first_step = 1,
        .end_step = 3,
    };

    free(error);
    if (!reader)
        return;

    check_order_of_time(reader);

    struct request request = {
        .scope = scope,
        .gpu_clock = options & 4,
        .step_at = options & 8 ? "step" : NULL,
        .wants_groups = options & 16,
        .wants_calls = options & 16,
        .wants_history = options & 16,
    };
    struct step_plans plans = prescan_steps(reader, request.step_at);
    struct model *model = analyse(reader, &plans, &request);
    plans_clear(&plans);
    trace_reader_close(reader);
    if (!model->complete && !model->warnings.count)
        abort();
    if (!nowhere)
        nowhere = fopen("/dev/null", "w");
    if (model->processes.count) {
        print_json(nowhere, model, NULL);
        print_summary(nowhere, model, "trace.zst");
    }
    model_free(model);
}
