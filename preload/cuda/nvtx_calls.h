/* NVTX's pushes and pops become ranges, and each call goes on to the tool that would have got it.
 */
#pragma once

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdbool.h>

/* Notes that another NVTX tool is attached. From then on, memtrace makes no handles of its own. */
void nvtx_note_other_tool(void);

/* Lets `tool` fill an object's table, and then puts our calls in front of those that it filled in.
 * Returns what the tool returned. */
int nvtx_fill_table(NvtxInitializeInjectionNvtxFunc_t tool, NvtxGetExportTableFunc_t get_table);

bool nvtx_table_is_filled(NvtxGetExportTableFunc_t get_table);
