/* NVTX's side of the dlsym hook. A build without NVTX's headers has no definition of it. */
#pragma once

#define NVTX_ENTRY_POINT "InitializeInjectionNvtx2"

/* Given what a lookup of the entry point found, which is another tool's or NULL, returns what the
 * caller is to have instead. */
__attribute__((weak, visibility("hidden"))) void *nvtx_entry_point(void *other_tools);
