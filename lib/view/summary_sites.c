#include "view/sections.h"

void add_sites(struct summary *summary)
{
    (void)summary;
}
