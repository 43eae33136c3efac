/* The folder in which a sweep keeps its traces, and the journal from which it resumes. Only a sweep
 * of the same command, from the same place, finds that journal, and one that finishes deletes it.
 */
#pragma once

#include <jansson.h>

#include "options.h"

struct sweep_store {
    char *folder; /* absolute */
    bool keeps_traces;
    char *journal_path;
    int journal_fd; /* locked */
    json_t *entries;
};

/* Returns false after a message. Close it either way. */
bool store_open(struct sweep_store *store, const struct sweep_options *options);

/* Fills in the trial's status and trace, if an interrupted sweep had finished that value. */
bool store_reuse(struct sweep_store *store, struct trial *trial);

/* Gives the trial a new, empty folder. Returns false after a message. */
bool store_make_trial_folder(const struct sweep_store *store, struct trial *trial);

/* Takes over `inputs`, from inputs_of(). */
void store_record(struct sweep_store *store, const struct trial *trial, json_t *inputs);

/* Removes the traces of a trial that did not finish. */
void store_discard(const struct trial *trial);

/* Returns whether anything was left to resume from. */
bool store_close(struct sweep_store *store, bool is_finished);
