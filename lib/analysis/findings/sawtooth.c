/* Dead blocks that wait for a garbage collection: the floor climbs, and then drops at once. */
#include "analysis/findings/finder.h"
#include "analysis/findings/trend.h"

#define KIND "sawtooth"
#define LEAST_PART_OF_PEAK 10

void find_sawtooth(const struct evidence *evidence)
{
    struct teeth teeth = teeth_of(&evidence->training);

    if (!level_is_telling(evidence) || teeth.bytes < MIB ||
        teeth.bytes < evidence->space->peak.bytes / LEAST_PART_OF_PEAK ||
        teeth.bytes / 2 < found_in_pools(evidence, KIND, "bytes"))
        return;

    struct finding finding = {
        .kind = KIND,
        .space = evidence->space->name,
        .site = holdings_gainer(evidence->holdings, evidence->context, MARK_AFTER_DROP,
                                MARK_BEFORE_DROP, teeth.bytes),
        .what = phrase_format("%s repeatedly grew by %s over about %s and then dropped back. That "
                              "is not a leak, but it raises the peak",
                              capitalised(space_name(evidence)).text, show_bytes(teeth.bytes).text,
                              show_amount(teeth.steps, "step", "steps").text),
        .blame = "the memory that piles up was allocated at",
        .figures = {{"bytes", teeth.bytes}, {"period_steps", teeth.steps}, {"drops", teeth.drops}},
    };
    finding.next = finding.site.library
                       ? "freeing that memory in the step that allocated it"
                       : "breaking the reference cycle that keeps those objects alive, or calling "
                         "gc.collect() more often, unless you collect them on purpose";
    finding_add(evidence->process, &finding);
}
