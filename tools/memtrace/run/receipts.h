/* Finds the traces that a command wrote, and no others. See spool/receipt.h. */
#pragma once

#include <stdbool.h>

#include <sys/types.h>

#include "base/memory.h"

struct word_list {
    ARRAY(char *) list;
};

/* Sets the variable for the commands that we start. Returns a descriptor, or -1 and errno. */
int receipts_open(void);

/* Appends the traces' paths, as short as they can be from here. Says so of one that is
 * gone. Closes the descriptor, and returns false if no job began a trace. */
bool receipts_collect(int fd, struct word_list *words);

/* Gives the wait status to the job whose first process had this pid. */
void receipts_record_exit(int fd, pid_t pid, int status);
