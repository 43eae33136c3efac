#include "text/warnings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"

#define KEEP_PRELOAD "Run the job again, and let that program inherit LD_PRELOAD and MEMTRACE_JOB."
#define RAISE_MAX_SIZE "To keep more, run the job with a larger MEMTRACE_MAX_SIZE."
#define SHOWN_AS_ADDRESSES "so its functions are shown as addresses."

static const char *const coverage_notes[] = {
    [COVERAGE_TOTALS] = "Peaks, totals and the step count cover the whole run. All other figures "
                        "cover only the events that remain.",
    [COVERAGE_TOTALS_SO_FAR] = "Peaks, totals and the step count stop at the last readable record. "
                               "All other figures cover only the events that remain.",
    [COVERAGE_STEP_COUNT] = "With --min-size or --steps, all figures except the step count cover "
                            "only the events that remain.",
};

const char *coverage_note(const struct model *model)
{
    return coverage_notes[model_coverage(model)];
}

/* " and 2 more" for a count of 3. */
static struct phrase and_others(uint64_t count)
{
    return count > 1 ? phrase_format(" (and %" PRIu64 " more)", count - 1) : (struct phrase){""};
}

static char *about_processes(const struct warning *warning, const char *predicate)
{
    return must_format("Process %" PRIu32 "%s %s", warning->pid, and_others(warning->count).text,
                       predicate);
}

static char *recording_stopped(const struct warning *warning, const char *cause, const char *advice)
{
    return must_format(
        "Process %" PRIu32 "%s was recorded only in part, because %s. At least %" PRIu64
        " events are lost. %s",
        warning->pid, and_others(warning->count).text, cause, warning->amount, advice);
}

static char *not_traced(const struct warning *warning, const char *advice)
{
    return must_format("%s%s was not traced. It used %s, which counts in the job's RAM and in no "
                       "other figure. %s",
                       warning->subject, and_others(warning->count).text,
                       show_bytes(warning->amount).text, advice);
}

/* This is one switch, so that the compiler finds a kind that has no sentence. */
/* NOLINTNEXTLINE(readability-function-size) */
static char *sentences_of(const struct warning *warning)
{
    const char *subject = warning->subject;
    uint64_t count = warning->count, amount = warning->amount;

    switch (warning->kind) {
    case WARNING_FORMAT_LIMIT:
        return must_format("The trace is past a limit of its format (%s). Nothing after that point "
                           "was read.",
                           subject);
    case WARNING_DAMAGED_FRAMES:
        return must_format("The trace is damaged: %" PRIu64 " of its compressed parts cannot be "
                           "read, the first at %.3f s. Some events after that are left out. If you "
                           "copied the file, copy it again.",
                           count, (double)amount / 1e6);
    case WARNING_FRAME_TOO_LARGE:
        return must_format("One compressed part of the trace is past the limit of %" PRIu64
                           " MiB, and was not read.",
                           amount >> 20);
    case WARNING_INVALID_RECORDS:
        return must_strdup("The trace is damaged: some records contradict the ones before them or "
                           "are past the limits of its format, and are left out.");
    case WARNING_CUT_SHORT:
        return must_strdup("The trace ends before its job did. If you copied it, copy the whole "
                           "file, and its .live folder too.");
    case WARNING_STRAY_BYTES:
        return must_format("The file is damaged: %" PRIu64 " of its bytes are no part of the "
                           "trace. If you copied it, copy it again.",
                           amount);
    case WARNING_OVERSIZE:
        return must_format("The trace outgrew MEMTRACE_MAX_SIZE (%" PRIu64 " bytes), because that "
                           "is too small to list all that this job has allocated. Nothing is lost.",
                           amount);
    case WARNING_WRAPPED:
        return must_format("The trace reached its size limit, so the events of its first %.3f s "
                           "were overwritten. %s " RAISE_MAX_SIZE,
                           (double)amount / 1e6, coverage_notes[warning->coverage]);
    case WARNING_EVENTS_MISSING:
        return must_strdup(coverage_notes[warning->coverage]);

    case WARNING_TOO_MANY_POOLS:
        return recording_stopped(warning, "it named more pools than a trace can hold",
                                 "Use fewer pool names.");
    case WARNING_COLLECTOR_GONE:
        return recording_stopped(warning, "memtrace-collect, which writes the trace, had gone",
                                 "Run the job again, and leave that process running.");
    case WARNING_COLLECTOR_SILENT:
        return recording_stopped(warning,
                                 "memtrace-collect, which writes the trace, did not answer",
                                 "Run the job again, with the trace on a local disk.");
    case WARNING_COLLECTOR_FAILED:
        return recording_stopped(warning, "memtrace-collect could not write the trace",
                                 "Check the disk's free space, and run the job again.");
    case WARNING_SPOOL_FULL:
        return recording_stopped(warning, "its file in the .live folder could not grow",
                                 "Check the disk's free space, and run the job again.");
    case WARNING_SPOOL_DAMAGED:
        return recording_stopped(warning, "its file in the .live folder was damaged",
                                 "Run the job again, and leave that folder alone while it runs.");
    case WARNING_MALLOC_BYPASSED:
        return about_processes(
            warning, "used a malloc that comes before memtrace's, so its heap allocations "
                     "are missing. Unless that malloc is the program's own, put "
                     "libmemtrace.so first in LD_PRELOAD.");
    case WARNING_JUMPED_OUT_OF_HOOK:
        return about_processes(warning, "jumped out of an allocator call from a signal handler, so "
                                        "that thread's later allocations are missing.");
    case WARNING_UNRECORDED_PROGRAM:
        return about_processes(warning,
                               "went on to a program that was not recorded. That happens to a "
                               "static or set-user-ID program, to memtrace's own tools, without "
                               "LD_PRELOAD, and with MEMTRACE_DISABLE.");
    case WARNING_UNRECORDED_PROCESSES:
        return must_format("%" PRIu64 " of the job's processes could not be recorded. The job's "
                           "standard error says why.",
                           count);
    case WARNING_FORGOTTEN_PROCESSES:
        return must_format("Up to %" PRIu64 " processes that ended in the overwritten part of the "
                           "trace are not listed.",
                           count);
    case WARNING_PRELOAD_DROPPED:
        return not_traced(warning, "Let it inherit LD_PRELOAD and MEMTRACE_JOB, as "
                                   "env={**os.environ, ...} does.");
    case WARNING_UNTRACEABLE:
        return not_traced(warning, "That happens to a static or set-user-ID program, and with "
                                   "MEMTRACE_DISABLE.");
    case WARNING_RECOVERY_FAILED:
    case WARNING_NOTICE:
    case WARNING_LOSS_NOTICE:
        return must_strdup(warning->detail);

    case WARNING_BINARY_STRIPPED:
        return must_format("%s is stripped, " SHOWN_AS_ADDRESSES
                           " Build it with -g, or put its debug file beside it.",
                           subject);
    case WARNING_BINARY_CHANGED:
        return must_format("%s has changed since the run, " SHOWN_AS_ADDRESSES
                           " Put back the file that ran, or run the job again.",
                           subject);
    case WARNING_BINARY_MISSING:
        return must_format("%s is missing or cannot be read, " SHOWN_AS_ADDRESSES
                           " Make the report on the machine where the job ran.",
                           subject);
    case WARNING_MANY_BINARIES:
        return must_format("In all, %" PRIu64 " programs and libraries are stripped, changed or "
                           "missing.",
                           count);

    case WARNING_STEP_AT_IGNORED:
        return must_format("--step-at %s does not apply to a process that marks its own steps.",
                           subject);
    case WARNING_STEP_AT_INFERRED:
        return must_format("--step-at %s never sees that function return, so a step begins each "
                           "time that the function repeats its first allocation.",
                           subject);
    case WARNING_STEP_AT_ONCE:
        return must_format("--step-at %s matches only once. Two calls of a function can be told "
                           "apart only if other code allocates between them. Run the job with "
                           "MEMTRACE_STACKS=all, or mark the steps in the script.",
                           subject);
    case WARNING_GPU_TIMES_MISSING:
        return must_format("%" PRIu64 " events are shown at the CPU's time, because the trace does "
                           "not say when the GPU reached them, or says it much later.",
                           count);

    case WARNING_UNREADABLE_TRACES:
        return must_format("%s%s cannot be read: %s", subject, and_others(count).text,
                           warning->detail);
    case WARNING_RANKS_MISSING:
        return must_format("Of the run's %" PRIu64 " ranks, there is no trace of rank%s %s. Copy "
                           "the traces of all nodes into this folder.",
                           amount, count > 1 ? "s" : "", subject);
    case WARNING_PARTIAL_SUMS:
        return must_strdup("Traces can be added up only where none of their events are missing, so "
                           "the peaks of the job and its nodes may be too low.");
    case WARNING_MORE_WARNINGS:
        return must_format("There are %" PRIu64 " more warnings. Report on one trace at a time to "
                           "see them.",
                           count);
    }
    abort();
}

char *warning_text(const struct warning *warning)
{
    char *text = sentences_of(warning);

    if (!warning->trace)
        return text;

    char *named = warning->other_traces ? must_format("%s and %zu more: %s", warning->trace,
                                                      warning->other_traces, text)
                                        : must_format("%s: %s", warning->trace, text);
    free(text);
    return named;
}

char *doubt_text(struct doubt doubt)
{
    const char *name = doubt.process.text;

    switch (doubt.kind) {
    case DOUBT_NONE:
        break;
    case DOUBT_UNRECORDED_PROGRAM:
        return must_strdup("A process went on to a program that was not recorded, and whose memory "
                           "is unknown. " KEEP_PRELOAD);
    case DOUBT_EVENTS_LOST:
        return must_strdup("The trace lacks a part of the run, so the true peak may be higher. Fix "
                           "what the warnings above name, and run the job again.");
    case DOUBT_RANKS_MISSING:
        return must_format("The traces hold %" PRIu64 " of the run's %" PRIu64 " ranks. Give them "
                           "all, or choose those that you mean with --rank.",
                           doubt.count, doubt.amount);
    case DOUBT_STILL_RUNNING:
        return must_format("%s is still running, so the peak may yet rise. Check again once the "
                           "job has ended.",
                           name);
    case DOUBT_STOPPED_EARLY:
        return must_strdup("Recording stopped early, as MEMTRACE_MAX_STEPS asked. Run the job "
                           "without that, or choose recorded steps with --steps.");
    case DOUBT_SAMPLING_STOPPED_EARLY:
        return must_strdup("Recording stopped early, as MEMTRACE_MAX_STEPS asked. Run the job "
                           "without that.");
    case DOUBT_CHOSEN_EVENTS_LOST:
        return must_strdup("The trace reached its size limit, and events that --steps or "
                           "--min-size needs were overwritten. Leave those options out, or run the "
                           "job with a larger MEMTRACE_MAX_SIZE.");
    case DOUBT_KILLED:
        return must_format("%s was killed, and may have grown after its RAM was last measured. "
                           "Check a run that ends normally.",
                           name);
    case DOUBT_PROCESS_NOT_SAMPLED:
        return must_format("The RAM of %s could not be measured. Set the limit on the heap (host) "
                           "or on the tensors (such as torch:cpu) instead.",
                           name);
    case DOUBT_UNTRACED_UNKNOWN:
        return must_format("%s was not traced, and its memory is unknown. " KEEP_PRELOAD, name);
    case DOUBT_UNTRACED_RUNNING:
        return must_format("%s is still running, untraced. Check again once it has ended.", name);
    case DOUBT_UNTRACED_MAY_COUNT:
        return must_format("%s held %s and was not traced. Set the limit on the whole job's RAM "
                           "(resident), which includes that, or choose the traced processes with "
                           "--pid.",
                           name, show_bytes(doubt.amount).text);
    case DOUBT_SUM_UNKNOWN:
        return must_format("The trace reached its size limit, and in the part that was overwritten "
                           "the peak may have been as high as %s. " RAISE_MAX_SIZE,
                           show_bytes(doubt.amount).text);
    case DOUBT_JOB_NOT_SAMPLED:
        return must_strdup("RAM was not measured for a part of the job, as when memtrace-collect "
                           "was killed. Run the job again, or set the limit on the heap (host) or "
                           "on the tensors (such as torch:cpu).");
    case DOUBT_BETWEEN_SAMPLES:
        return must_format("Between two measurements of RAM, the peak may have been as high as %s. "
                           "Set the limit at least that high.",
                           show_bytes(doubt.amount).text);
    }
    return NULL;
}
