#include "analysis/analyse.h"

#include "analysis/analysis.h"
#include "analysis/gpu_clock.h"

struct model *analyse(struct trace_reader *reader, const struct request *request)
{
    struct analysis *analysis = analysis_begin(request);
    struct gpu_clock *clock = request->gpu_clock ? gpu_clock_begin(&request->scope) : NULL;

    for (struct event event; trace_reader_next(reader, &event);) {
        analysis_event(analysis, &event);
        if (clock)
            gpu_clock_event(clock, &event);
    }
    struct model *model = analysis_end(analysis, trace_reader_outcome(reader));
    if (clock)
        gpu_clock_end(clock, model);
    return model;
}
