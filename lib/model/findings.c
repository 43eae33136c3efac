#include "model/findings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

void finding_add(struct process_model *process, const struct finding *finding)
{
    if (!process->findings)
        process->findings = must_calloc(1, sizeof(*process->findings));
    ARRAY_PUSH(process->findings->list, *finding);
}

void finding_add_figure(struct finding *finding, const char *key, uint64_t value)
{
    for (size_t i = 0; i < MAX_FINDING_FIGURES; i++) {
        if (!finding->figures[i].key) {
            finding->figures[i] = (struct finding_figure){key, value};
            return;
        }
    }
}

uint64_t finding_figure(const struct finding *finding, const char *key)
{
    for (size_t i = 0; i < MAX_FINDING_FIGURES && finding->figures[i].key; i++) {
        if (strcmp(finding->figures[i].key, key) == 0)
            return finding->figures[i].value;
    }
    return UNKNOWN_BYTES;
}

const struct finding *finding_of(const struct process_model *process, const char *kind,
                                 const char *space)
{
    for (size_t i = 0; i < finding_count(process); i++) {
        const struct finding *finding = &process->findings->list.items[i];
        if (strcmp(finding->kind, kind) == 0 && strcmp(finding->space, space) == 0)
            return finding;
    }
    return NULL;
}

static char *place_of(const struct site *site)
{
    const char *file = site->file ? site->file : site->library;
    struct phrase within = {""};

    if (!file)
        return must_strdup(site->function);
    if (site->line)
        within = phrase_format(":%" PRIu32, site->line);
    else if (!site->function)
        within = phrase_format("+0x%" PRIx64, site->offset);
    return must_format("%s%s%s%s", file_name_of(file), within.text, site->function ? " in " : "",
                       site->function ? site->function : "");
}

char *finding_sentence(const struct finding *finding)
{
    if (!site_is_known(&finding->site))
        return must_format("%s. Try %s.", finding->what.text, finding->next);

    char *place = place_of(&finding->site);
    char *sentence = must_format("%s. %c%s %s. Try %s.", finding->what.text,
                                 toupper((unsigned char)*finding->blame), finding->blame + 1, place,
                                 finding->next);
    free(place);
    return sentence;
}

void findings_free(struct findings *findings)
{
    if (findings)
        free(findings->list.items);
    free(findings);
}
