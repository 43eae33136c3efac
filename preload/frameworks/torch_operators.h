/* PyTorch's operators and ranges, from callbacks like those of its own profiler. */
#pragma once

/* Registers the callbacks at the first call. Only that one takes locks. It keeps errno. */
void watch_torch_operators(void);
