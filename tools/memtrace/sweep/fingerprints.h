/* Fingerprints of the files that a command reads: its program, script and configuration. A sweep
 * reuses an earlier run only while those are unchanged. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Returns an object that maps each path in the command to a fingerprint. The caller owns it. */
json_t *fingerprints_of(char *const *command);

/* Adds a source file that the run imported, with the source_checksum() that it had then. */
void fingerprints_add_source(json_t *inputs, const char *path, uint64_t checksum);

/* Call after the run. A file that the run itself changed, such as a log, was not an input. */
void fingerprints_drop_changed(json_t *inputs);

/* Returns the path of a file that has changed, or NULL. The path belongs to the object. */
const char *fingerprints_find_changed(json_t *inputs);
