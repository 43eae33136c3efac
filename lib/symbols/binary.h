/* A program or library that a trace names, with its separate debug file. Only local files are read,
 * and only those that are proved to be what ran. */
#pragma once

#include "base/names.h"
#include "model/site.h"

enum binary_state {
    BINARY_NAMED,
    BINARY_STRIPPED, /* only what it exports has a name */
    BINARY_CHANGED,
    BINARY_MISSING,
};

struct binary;

/* `identity` is a FRAME_NATIVE's, or NULL. */
struct binary *binary_open(const char *path, const char *identity);

/* Takes NULL too. */
void binary_close(struct binary *binary);

enum binary_state binary_state(const struct binary *binary);

/* The time of day at which it was written, or 0. */
uint64_t binary_written_us(const struct binary *binary);

/* Like debug_info_calls(), but with the symbols to fall back on. 0 if the address has no name. */
size_t binary_calls(struct binary *binary, uint64_t address, struct names *names,
                    struct site *calls, size_t room);
