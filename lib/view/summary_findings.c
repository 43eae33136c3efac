#include "view/sections.h"

void add_findings(struct summary *summary)
{
    (void)summary;
}
