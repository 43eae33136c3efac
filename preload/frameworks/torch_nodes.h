/* Remembers which module made each recent node of autograd's graph.
 *
 * Call these while muted. They take no lock and keep errno. */
#pragma once

#include <stdint.h>

/* PyTorch numbers its threads from 1, and each thread numbers the nodes that it makes. */
void torch_node_made(uint64_t thread, uint64_t sequence_number, uint32_t module);

/* Returns the module of a torch::autograd::Node, or 0 if it is not known. */
uint32_t torch_node_module(const void *node);
