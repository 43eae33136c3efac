/* Tells a job how its first process ended. We are that one's parent, and are not traced. */
#pragma once

#include <sys/types.h>

#include "spool/receipt.h"

/* Does nothing unless the job's collector still runs. */
void tell_outcome(const struct receipt *receipt, pid_t pid, int status);
