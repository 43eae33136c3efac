/* Which host blocks get a stack. docs/internals/unwinding.md has the mathematics. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For a block of at least this_thread.stackless_bytes. Returns its stack or 0, and sets that
 * allowance anew. Call it as current_stack(), once the thread has a lane. */
uint32_t host_block_stack(size_t size);
