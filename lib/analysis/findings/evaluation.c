/* Evaluation needs more memory than training, although it has no gradients to keep. */
#include "analysis/findings/finder.h"

#define KIND "evaluation"

/* The highest peak of any evaluation, whether it was marked as a step or detected between steps. */
static uint64_t evaluation_peak(const struct evidence *evidence)
{
    const struct process_model *process = evidence->process;
    uint64_t peak = 0;

    for (size_t i = 0; i < process->steps.count; i++) {
        const struct step *step = &process->steps.items[i];
        if (strcmp(step_kind(evidence->context->model, step), "eval") != 0)
            continue;
        uint64_t bytes = space_during(evidence->space, step).peak_bytes;
        raise_to(&peak, bytes);
    }
    for (size_t i = 0; i < process->step_info.evaluations.count; i++) {
        const struct evaluation *evaluation = &process->step_info.evaluations.items[i];
        for (size_t k = 0; k < evaluation->spaces.count; k++) {
            const struct evaluated_space *space = &evaluation->spaces.items[k];
            if (space->name == evidence->space->name && space->peak_bytes > peak)
                peak = space->peak_bytes;
        }
    }
    return peak;
}

static const char *advice_for(const struct space_model *space)
{
    if (space->kind == SPACE_FRAMEWORK_POOL)
        return "evaluating under torch.no_grad(), a smaller evaluation batch, or keeping each "
               "batch's metrics instead of its outputs";
    return "a smaller evaluation batch, or keeping each batch's metrics instead of its outputs";
}

void find_costly_evaluation(const struct evidence *evidence)
{
    const struct training_steps *training = &evidence->training;
    uint64_t peak = evaluation_peak(evidence);

    if (!shows_real_use(evidence) || !training->steps.count || !peak)
        return;

    uint64_t trained = quartiles_of_peaks(training, 0, training->steps.count).high;
    uint64_t extra = excess_of(peak, trained);
    if (extra < MIB || extra < trained / 10 || extra / 2 < found_in_pools(evidence, KIND, "bytes"))
        return;

    struct finding finding = {
        .kind = KIND,
        .space = evidence->space->name,
        .site = site_that_grew_most(evidence->stack_bytes, evidence->context, SNAPSHOT_BEGIN,
                                    SNAPSHOT_EVALUATION_PEAK, extra),
        .what = phrase_format("%s peaked at %s in evaluation, but at only %s in training",
                              capitalised(space_in_words(evidence)).text, show_bytes(peak).text,
                              show_bytes(trained).text),
        .blame = "the largest part of the increase came from",
        .advice = advice_for(evidence->space),
        .figures = {{"bytes", extra}, {"peak_bytes", peak}, {"usual_peak_bytes", trained}},
    };
    finding_add(evidence->process, &finding);
}
