/* Finds the traces that our command wrote. Their names are not known in advance, so each job
 * appends a receipt with its trace's name to a file of ours (see spool/receipt.h). */
#pragma once

#include <stdbool.h>

#include <sys/types.h>

#include "base/memory.h"

struct word_list {
    ARRAY(char *) list;
};

/* Creates that file, and names it in the environment of the commands that we start. Returns its
 * descriptor, or -1 with errno set. */
int receipts_open(void);

/* Appends the path of each trace, relative to the working folder if it lies inside, and prints a
 * message for one that is gone. Closes the descriptor. Returns false if no job began a trace. */
bool receipts_collect(int fd, struct word_list *words);

/* Tells the job whose first process had this pid how that process ended. Only we, its parent, can
 * know that. It does nothing once the job's collector has finished. */
void receipts_record_exit(int fd, pid_t pid, int status);
