#include "site_views.h"

bool print_site_views(const struct options *options, const struct model *model)
{
    (void)options;
    (void)model;
    return false;
}
