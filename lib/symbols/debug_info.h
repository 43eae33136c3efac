/* Functions, inlined calls and lines from DWARF. A unit is indexed when an address falls in it. */
#pragma once

#include <libelf.h>

#include "base/names.h"
#include "model/site.h"

struct debug_info;

/* NULL if the file has none. The file must outlive the result. */
struct debug_info *debug_info_open(Elf *elf);

/* Takes NULL too. */
void debug_info_close(struct debug_info *info);

/* The function, file and line of each call at an address, innermost first. Returns how many there
 * are, up to `room`, which is at least 1. */
size_t debug_info_calls(struct debug_info *info, uint64_t address, struct names *names,
                        struct site *calls, size_t room);
