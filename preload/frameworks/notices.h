/* Notices about frameworks whose individual tensors no hook can see. */
#pragma once

#include <stdint.h>

/* The end of each notice about a version of a framework that memtrace does not know. */
#define UNSUPPORTED_ADVICE " Upgrade memtrace, or use a supported version."

/* The CUDA hooks call this after each device block that they record, with the thread not muted.
 * `traits` are from enum block_trait. Keeps errno. */
void note_device_block(uint32_t ordinal, uint64_t size, unsigned traits);
