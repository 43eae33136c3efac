/* The width and colours of standard output. Until terminal_detect() is called, it is treated as a
 * file. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Takes the width and the use of colour from the descriptor, and from COLUMNS, TERM and NO_COLOR.
 */
void terminal_detect(int fd);

/* The width of the terminal, or 0 where rows may have any length. */
int terminal_columns(void);

/* Whether it is a terminal that understands escape sequences. */
bool is_capable_terminal(int fd);

/* Prints escaped text and a newline. A row that begins with "! " is red if colour is in use. */
void terminal_print_row(FILE *out, const char *row);
