#pragma once

/* Users' text as one cell, which no spreadsheet takes for a formula. NULL gives an empty cell. The
 * caller frees the result. */
char *csv_cell(const char *text);
