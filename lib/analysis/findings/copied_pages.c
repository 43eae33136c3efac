/* A forked worker, such as a DataLoader's, has made its own copy of its parent's memory. */
#include "analysis/findings/finder.h"
#include "model/resident.h"

/* Every Python worker copies some pages, because its garbage collector walks the inherited objects.
 */
#define LEAST_COPIED (16 * MIB)
#define LEAST_COPIED_PART 4 /* of what it inherited */
#define ALWAYS_COPIED (256 * MIB)

void find_copied_pages(const struct evidence *evidence)
{
    const struct resident_model *resident = evidence->process->resident;

    if (!resident || resident->copied_bytes < LEAST_COPIED ||
        (resident->copied_bytes < resident->inherited_bytes / LEAST_COPIED_PART &&
         resident->copied_bytes < ALWAYS_COPIED))
        return;
    finding_add(
        evidence->process,
        &(struct finding){
            .kind = "copied_pages",
            .space = RESIDENT_SPACE,
            .what = phrase_format(
                "A forked worker made its own copy of %s of its parent's memory. In Python, merely "
                "reading an object that came from the parent copies it (copy-on-write)",
                show_bytes(resident->copied_bytes).text),
            .advice = "keeping the dataset in one NumPy array or tensor instead of a list or dict, "
                      "or using fewer workers",
            .figures = {{"bytes", resident->copied_bytes},
                        {"inherited_bytes", resident->inherited_bytes}},
        });
}
