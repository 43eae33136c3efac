#pragma once

/* What the rows of a table of memory stand for. */
enum grouping {
    BY_NOTHING,
    BY_LINE,
    BY_FUNCTION,
    BY_LIBRARY,
    BY_OPERATOR,
    BY_RANGE,
    GROUPING_COUNT,
};

/* The names that --by takes. */
static const char *const grouping_names[GROUPING_COUNT] = {
    [BY_NOTHING] = "",        [BY_LINE] = "line",   [BY_FUNCTION] = "function",
    [BY_LIBRARY] = "library", [BY_OPERATOR] = "op", [BY_RANGE] = "range",
};

static inline const char *grouping_name(enum grouping by)
{
    return grouping_names[by];
}
