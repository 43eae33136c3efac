/* The folder of each process and space, and the files in it. */
#pragma once

#include "base/output_file.h"
#include "export/logs/logs.h"

enum log_clock {
    HOST_CLOCK,
    GPU_CLOCK,
    LOG_CLOCKS,
};

struct log_folder {
    char *path;
    char *name, *name_part;
    ARRAY(uint32_t) steps[LOG_CLOCKS]; /* the steps that have a file, in order */
};

/* Identifies a process. It is filled in from the ledger during the analysis, and from the model
 * afterwards, and both must lead to the same folder. */
struct log_owner {
    const char *host;
    uint32_t number, pid;
    int64_t rank;
    uint64_t start_us;
    const char *const *command;
    size_t words;
};

/* Creates the folder on first use. */
struct log_folder *folder_for(struct logs *logs, struct log_owner owner, const char *space);

/* These return false after an error. `kind` is NULL for a file that is named by its ending alone.
 */
bool log_open(struct logs *logs, struct output_file *file, const struct log_folder *folder,
              const char *kind, const char *ending);
bool log_open_step(struct logs *logs, struct output_file *file, const struct log_folder *folder,
                   const char *kind, uint32_t step, enum log_clock clock);

/* Does nothing if the file is not open. */
void log_close(struct logs *logs, struct output_file *file);
