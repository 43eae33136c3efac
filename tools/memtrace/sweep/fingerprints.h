/* The files that a command names: its program, script and configuration. A run is reused only while
 * they are unchanged. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* An object with a fingerprint for each path. The caller owns it. */
json_t *fingerprints_of(char *const *command);

/* Adds a source file that the run imported, with its source_checksum() of then. */
void fingerprints_add_source(json_t *inputs, const char *path, uint64_t checksum);

/* Call after the run: what it changed itself, such as a log, was no input. */
void fingerprints_drop_changed(json_t *inputs);

/* The path of one that has changed, or NULL. It lives as long as the object. */
const char *fingerprints_find_changed(json_t *inputs);
