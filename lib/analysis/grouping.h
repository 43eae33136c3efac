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
