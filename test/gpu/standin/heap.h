/* The stand-in's device memory and its ledger. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_DEVICES 8

__attribute__((format(printf, 1, 2))) void ledger_write(const char *format, ...);

/* Each device holds this many bytes. All draw on one address space, lowest address first, so a
 * freed address is soon used again, often by another device. */
bool heap_open(size_t capacity);

/* Returns 0 if the device is too full. */
uintptr_t heap_allocate(int device, size_t size);

/* Returns false unless a block begins there. */
bool heap_free(uintptr_t address);
