/* Finds the traces that a command wrote, and no others. See spool/receipt.h. */
#pragma once

#include "base/memory.h"

struct paths {
    ARRAY(char *) list;
};

/* Sets the variable for the commands that we start. Returns a descriptor, or -1 and errno. */
int receipts_open(void);

/* Appends the traces' paths, as short as they can be from here. Closes the descriptor. */
void receipts_collect(int fd, struct paths *paths);
