/* Reads functions, inlined calls and line numbers from DWARF. Each compilation unit is indexed when
 * an address in it is first looked up. */
#pragma once

#include <libelf.h>

#include "base/names.h"
#include "model/site.h"

struct debug_info;

/* Returns NULL if the file has no debug information. The file must outlive the result. */
struct debug_info *debug_info_open(Elf *elf);

/* Accepts NULL. */
void debug_info_close(struct debug_info *info);

/* Fills in the function, file and line of each call at an address, innermost first. There are
 * several if calls were inlined. Returns how many, up to `room`, which must be at least 1. */
size_t debug_info_calls(struct debug_info *info, uint64_t address, struct names *names,
                        struct site *calls, size_t room);
