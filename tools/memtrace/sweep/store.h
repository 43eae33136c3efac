/* The folder in which a sweep keeps its traces, and the journal of finished runs from which it
 * resumes. The journal's name is a hash of the command, the working folder and what is measured, so
 * only the same sweep finds it. A sweep that finishes deletes it. */
#pragma once

#include <jansson.h>

#include "options.h"

struct sweep_store {
    char *folder; /* absolute */
    bool keeps_traces;
    char *journal_path;
    int journal_fd; /* locked, so that the same sweep cannot run twice at once */
    json_t *entries;
};

/* Returns false after a message. Call store_close() in either case. */
bool store_open(struct sweep_store *store, const struct sweep_options *options);

/* If an interrupted sweep finished this value, fills in the trial's status and trace, and returns
 * true. */
bool store_reuse(struct sweep_store *store, struct trial *trial);

/* Gives the trial a new, empty folder. Returns false after a message. */
bool store_make_trial_folder(const struct sweep_store *store, struct trial *trial);

/* Adds a finished trial to the journal. Takes ownership of `inputs`, from fingerprints_of(). */
void store_record(struct sweep_store *store, const struct trial *trial, json_t *inputs);

/* Removes the traces of a trial that did not finish. */
void store_discard(const struct trial *trial);

/* Returns whether finished runs were kept, from which the sweep can be resumed. */
bool store_close(struct sweep_store *store, bool is_finished);
