#include <stdlib.h>

#include "model/findings.h"
#include "view/json/parts.h"

static void put_finding(struct json_writer *json, const struct finding *finding)
{
    char *sentence = finding_sentence(finding);

    json_begin_object(json, NULL, JSON_LINES);
    json_put_text(json, "kind", finding->kind);
    json_put_text(json, "space", finding->space);
    for (size_t i = 0; i < MAX_FINDING_FIGURES && finding->figures[i].key; i++)
        json_put_number(json, finding->figures[i].key, finding->figures[i].value);
    put_site(json, "site", &finding->site);
    json_put_text(json, "text", sentence);
    json_end_object(json);
    free(sentence);
}

void put_findings(struct json_writer *json, const struct process_model *process)
{
    json_begin_array(json, "findings", JSON_LINES);
    for (size_t i = 0; i < finding_count(process); i++)
        put_finding(json, &process->findings->list.items[i]);
    json_end_array(json);
}
