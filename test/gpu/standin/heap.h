/* The stand-in's address space, its count of what is in use, and its ledger. But for
 * ledger_write(), these need the driver's lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_DEVICES 8

/* A space is one of these or a device's ordinal. */
enum {
    PINNED = MAX_DEVICES,
    MANAGED,
    SPACES
};

__attribute__((format(printf, 1, 2))) void ledger_write(const char *format, ...);
void ledger_write_bytes(const char *event, int space, size_t bytes);

/* Each space holds this many bytes. */
bool heap_open(size_t capacity);
size_t heap_capacity(void);
size_t heap_room(int space);

/* Each writes a line of the ledger. The first returns false if the space is too full. */
bool heap_charge(int space, size_t size);
void heap_refund(int space, size_t size);

/* All spaces draw on one range, lowest address first, so a freed address is soon used again, often
 * by another space. Returns 0 if there is no gap. */
uintptr_t heap_take_addresses(size_t size, size_t alignment);
bool heap_return_addresses(uintptr_t address);

/* Lets the host read and write there. */
void heap_expose(uintptr_t address, size_t size);
