/* Our own table of the loaded objects. Queries take no lock, because the thread that holds the
 * loader's lock may be waiting for the thread that asks. No function here allocates or changes
 * errno. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The pointers in it are valid for as long as the object stays loaded. */
struct object {
    struct link_map *map;
    uintptr_t base, start, end;
    const ElfW(Dyn) * dynamic;
    const ElfW(Phdr) * segments;
    uint16_t segment_count;
    bool is_program;
    bool is_before_us; /* in the order of loading */
    char name[52];     /* the start of its file's name, without the folder */
};

static inline bool object_holds(const struct object *object, const void *address)
{
    return (uintptr_t)address - object->start < object->end - object->start;
}

bool object_holding(const void *address, struct object *found);

/* Finds an object whose file name starts with `prefix`. */
bool object_named(const char *prefix, struct object *found);

/* True if memtrace was not preloaded, but loaded as a dependency of another library. The program's
 * calls then bypass its hooks. */
bool is_behind_libc(void);

/* Whether a function is libc's, and not another preload's. It returns false until the table has
 * been filled, so do not cache an early answer. */
bool is_in_libc(const void *function);

/* Changes whenever an object has come or gone. It is 0 until the table is first filled. */
uint64_t objects_generation(void);

/* keep_loaded() asks that the object which holds this address is never unloaded.
 * objects_hold_kept() carries that out by opening each such object once more. The dlclose hook
 * calls it, and it takes the loader's lock. */
void keep_loaded(const void *address);
void objects_hold_kept(void);

/* These are for an object whose _init is running. If object_awaits_init() returns false, the table
 * is out of date, and must be updated before object_note_init() is called. */
bool object_awaits_init(const void *address);
void object_note_init(const void *address);

/* The caller of these two must hold the loader's lock. objects_update() calls `forget` for each
 * object that has been unloaded, whose memory must not be read. objects_visit_new() visits the
 * objects that the last update added. */
void objects_update(void (*forget)(const struct object *));
void objects_visit_new(void (*visit)(const struct object *));
