/* Collects a spool that its collector has left behind, without changing it. */
#pragma once

#include "spool/layout.h"

/* Writes to `out_fd` the frames that the collector would have gone on to write, beginning with a
 * checkpoint, and sets *first_sequence to the number of the first. They replace any frames of the
 * trace from that number on. Returns NULL, or the reason why the spool cannot be used. */
const char *recover_spool(struct spool_job *shared, int folder_fd, int out_fd,
                          uint64_t *first_sequence);
