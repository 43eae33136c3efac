#include "option_table.h"

#include <stdlib.h>

#include "base/output_file.h"
#include "base/quantity.h"

int choice_of(const char *text, const char *const *names, int count)
{
    for (int i = 0; i < count; i++) {
        if (names[i] && strcmp(text, names[i]) == 0)
            return i;
    }
    return -1;
}

static const char *parse_run(struct options *options, const char *text)
{
    return parse_count(text, &options->run) && options->run ? NULL
                                                            : "expected a run's number, from 1";
}

static const char *parse_space(struct options *options, const char *text)
{
    ARRAY_PUSH(options->selection.spaces, text);
    return *text ? NULL : "expected a name such as host or cuda:0";
}

static const char *parse_pid(struct options *options, const char *text)
{
    uint64_t pid;

    if (!parse_count(text, &pid))
        return "expected a process id";
    ARRAY_PUSH(options->selection.pids, pid);
    return NULL;
}

static const char *parse_rank(struct options *options, const char *text)
{
    uint64_t rank;

    if (!parse_count(text, &rank))
        return "expected a whole number from 0";
    ARRAY_PUSH(options->selection.ranks, rank);
    return NULL;
}

static const char *parse_min_size(struct options *options, const char *text)
{
    return parse_size(text, &options->request.scope.min_size)
               ? NULL
               : "expected a size such as 4096, 64K or 1.5MiB";
}

static const char *parse_steps(struct options *options, const char *text)
{
    struct scope *scope = &options->request.scope;
    char *first = must_strdup(text), *end = strchr(first, ':');
    bool valid;

    scope->some_steps = true;
    scope->first_step = 0;
    scope->end_step = UINT64_MAX;
    if (end) {
        *end++ = '\0';
        valid = (*first || *end) && (!*first || parse_count(first, &scope->first_step)) &&
                (!*end || parse_count(end, &scope->end_step));
    } else {
        valid = parse_count(first, &scope->first_step);
        scope->end_step = scope->first_step + 1;
    }
    free(first);
    if (!valid || scope->first_step == UINT64_MAX)
        return "expected a step such as 5, or a range such as 5:10";
    if (scope->end_step <= scope->first_step)
        return "the range is empty: A:B means steps A to B-1";
    return NULL;
}

static const char *parse_step_at(struct options *options, const char *text)
{
    options->request.step_at = text;
    return *text ? NULL : "expected the name of a range or a function";
}

static const char *parse_batch_size(struct options *options, const char *text)
{
    uint64_t *size = &options->request.batch_size;

    return parse_count(text, size) && *size ? NULL : "expected a whole number from 1";
}

static const char *parse_clock(struct options *options, const char *text)
{
    options->request.gpu_clock = strcmp(text, "gpu") == 0;
    return options->request.gpu_clock || strcmp(text, "host") == 0 ? NULL : "expected host or gpu";
}

static const char *parse_name(struct options *options, const char *text)
{
    ARRAY_PUSH(options->names, text);
    return *text ? NULL : "expected a name such as resnet50";
}

static const char *parse_detail_step(struct options *options, const char *text)
{
    options->request.has_detail_step = true;
    return parse_count(text, &options->request.detail_step) ? NULL : "expected a step such as 5";
}

const struct option_row shared_options[] = {
    {"name", "NAME", parse_name, "what pages, figures and logs call the run; give one for each run",
     0},
    {"detail-step", "N", parse_detail_step,
     "the step that pages, figures and logs show closely; by default a typical one", 0},

    {"run", "N", parse_run, "show only this one of several runs, as the summary numbers them", 0},
    {"space", "NAME", parse_space, "show only this space, such as host, cuda:0 or pool:NAME", 0},
    {"pid", "PID", parse_pid, "show only this process", 0},
    {"rank", "R", parse_rank, "show only the processes of this rank", 0},
    {"min-size", "SIZE", parse_min_size,
     "analyse as if smaller blocks had never been made (4096, 64K, 1.5MiB)", 0},
    {"steps", "A[:B]", parse_steps,
     "count only the blocks made in step A, or in steps A to B-1; steps are\n"
     "numbered from 0, and either number of a range may be left out",
     0},
    {"step-at", "NAME", parse_step_at, "begin a step at each range, or function, of this name", 0},
    {"batch-size", "N", parse_batch_size, "the samples in one step, to show samples per second", 0},
    {"clock", "gpu", parse_clock,
     "show steps and device memory as the GPU reached them, not as the host\n"
     "issued them (--clock host); needs a run with MEMTRACE_GPU_TIME=1",
     0},

    {"help", NULL, NULL, "print this help", 'h'},
    {"version", NULL, NULL, "print the version", 0},
    {0},
};

static bool prints_page(const struct options *options)
{
    return options->html && names_standard_output(options->html);
}

static bool prints_export(const struct options *options)
{
    return options->export && (!options->output || names_standard_output(options->output));
}

bool prints_data(const struct options *options)
{
    return options->json || prints_page(options) || prints_export(options);
}

/* Two outputs in one place would spoil each other. */
static const char *check_destinations(const struct options *options)
{
    bool prints_report = options->json || options->tree || options->by ||
                         options->request.lines_of || options->diff_base;

    if (prints_page(options) && (prints_report || prints_export(options)))
        return "--html - takes all of standard output: name a file, or leave out the other views";
    if (prints_export(options) && prints_report)
        return "--export and another view would both go to standard output: add -o FILE";
    if (options->html && options->output && strcmp(options->html, options->output) == 0 &&
        strcmp(options->html, "/dev/null") != 0)
        return "--html and -o name the same file";
    return NULL;
}

const char *check_together(const struct options *options)
{
    if (!options->trace_count)
        return "no trace given. Usage: memtrace-report [OPTIONS] TRACE... (see --help)";
    if (options->output && !options->export)
        return "-o names the file of an export: add --export csv, perfetto, pprof or folded";
    if (options->request.gpu_clock && options->export && !is_export_of_calls(options->export))
        return "this export is on the host's clock: leave out --clock gpu, or use --logs";
    if (options->formats && !options->figures)
        return "--format is that of the figures: add --figures DIR";
    if (options->full_source && !options->html)
        return "--full-source is for the page: add --html FILE";
    return check_destinations(options);
}
