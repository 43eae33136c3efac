#include "view/sections.h"

void add_killer(struct summary *summary)
{
    (void)summary;
}

void add_resident(struct summary *summary)
{
    (void)summary;
}
