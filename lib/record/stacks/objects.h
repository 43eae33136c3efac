/* Finds the loaded ELF object that holds an address, without taking the loader's lock.
 *
 * Ask only about code on the thread's own stack, which nobody may unload meanwhile, and from only
 * one thread at a time. These functions set errno. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#define IDENTITY_SIZE 132

struct elf_object {
    uintptr_t bias; /* added to the addresses in its headers */
    uintptr_t start, end;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const uint8_t *unwind_index; /* .eh_frame_hdr, or NULL */
    const char *path;            /* lasts until the next call */
};

/* Call this once at start-up, because it takes the loader's lock. */
void prepare_to_find_objects(void);

bool find_object(uintptr_t address, struct elf_object *object);

/* The loaded, readable segment that holds the address, or NULL. */
const ElfW(Phdr) * segment_at(const struct elf_object *object, uintptr_t address);

/* Writes the object's identity in the form that FRAME_NATIVE describes, or an empty string. */
void identify_object(const struct elf_object *object, char identity[IDENTITY_SIZE]);
