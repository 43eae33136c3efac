/* What standard output can show. Until terminal_detect() is called, it is taken for a file. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Looks at the descriptor, and at COLUMNS, TERM and NO_COLOR. */
void terminal_detect(int fd);

/* The width of the terminal, or 0 where rows may have any length. */
int terminal_columns(void);

/* A terminal that understands escape sequences. */
bool is_capable_terminal(int fd);

/* Prints escaped text and a newline, in colour if it is a warning and colour is wanted. */
void terminal_print_row(FILE *out, const char *row);
