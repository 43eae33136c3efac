/* A serial number for each of the program's torch.nn.Module objects.
 *
 * Call these while muted, on any thread, with or without the GIL. The module must be alive, and the
 * interpreter a supported one. They take no lock and keep errno. A forked child keeps its parent's
 * serials. */
#pragma once

#include <stdint.h>

/* The module's serial, from 1, or 0 if it has none yet. Any address may be asked about. */
uint32_t torch_module_known_serial(const void *module);

/* The module's serial. If it has none, it gets one that is higher than all before. Returns 0 if the
 * table is full. */
uint32_t torch_module_serial(const void *module);

/* Like torch_module_serial(), for a module that is running inside the one with the serial `caller`,
 * or 0. Programs often make a module for a single call, as in nn.CrossEntropyLoss()(x, y). Such a
 * module takes over the serial of the last one of its class and caller. */
uint32_t torch_module_serial_in(const void *module, uint32_t caller);

/* A module that lives through a backward pass was not made for a single call. */
void torch_modules_note_backward(void);
