/* The loaded objects, in a table of our own. The questions take no lock, since the thread that
 * holds the loader's may be waiting for the one that asks. None allocates or changes errno. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Its pointers are valid for as long as the object stays loaded. */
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

/* One whose file name starts with `prefix`. */
bool object_named(const char *prefix, struct object *found);

/* True when only another library is linked with ours. The program's calls then pass us by. */
bool is_behind_libc(void);

/* Changes whenever an object has come or gone. It is 0 until the table is first filled. */
uint64_t objects_generation(void);

/* Asks that the object that holds this address is never unloaded. The dlclose hook calls the second
 * function, which takes the loader's lock. */
void keep_loaded(const void *address);
void objects_hold_kept(void);

/* For an object whose _init is running. Unless the table awaits that, it must be updated before the
 * second is called. */
bool object_awaits_init(const void *address);
void object_note_init(const void *address);

/* These two need the loader's lock. The first passes on each object that has gone, whose memory
 * must not be read. The second visits the objects that the first has just added. */
void objects_update(void (*forget)(const struct object *));
void objects_visit_new(void (*visit)(const struct object *));
