#include "objects.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <stdatomic.h>
#include <string.h>

#include "../next.h"
#include "../own_work.h"
#include "spool/system.h"

#define ENTRIES_PER_BLOCK 30

/* RTLD_DI_PHDR, which headers before glibc 2.36 lack. */
#define REQUEST_SEGMENTS 11

struct object_entry {
    /* Odd while the entry describes an object. A reader that sees it change drops what it read. */
    _Atomic uint32_t sequence;
    atomic_bool has_started, is_kept, is_held;
    bool is_new, is_listed; /* for the thread that has the loader's lock */
    struct object object;
};

/* Entries never move, and blocks are never given back. */
static struct object_block {
    struct object_entry entries[ENTRIES_PER_BLOCK];
    struct object_block *_Atomic next;
} first_block;

struct object_cursor {
    struct object_block *block;
    unsigned index;
};

static _Atomic uint64_t generation;

/* Set when an object has been loaded in the place of one whose unloading was not noticed. */
static atomic_bool has_missed_a_change;

extern const ElfW(Dyn) own_dynamic[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));

static struct object_entry *next_entry(struct object_cursor *cursor)
{
    if (cursor->block && cursor->index == ENTRIES_PER_BLOCK)
        *cursor = (struct object_cursor){cursor->block->next, 0};
    return cursor->block ? &cursor->block->entries[cursor->index++] : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration */
#define FOR_EACH_ENTRY(name)                                                                       \
    struct object_cursor name##_cursor = {&first_block, 0};                                        \
    for (struct object_entry * name; (name = next_entry(&name##_cursor));)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool is_in_use(const struct object_entry *entry)
{
    return entry->sequence % 2;
}

/* ---- Questions */

static struct object_entry *find(bool (*matches)(const struct object *, const void *),
                                 const void *key, struct object *found)
{
    FOR_EACH_ENTRY(entry)
    {
        uint32_t sequence = entry->sequence;

        if (sequence % 2 == 0 || !matches(&entry->object, key))
            continue;
        if (found)
            *found = entry->object;
        atomic_thread_fence(memory_order_acquire);
        if (entry->sequence == sequence)
            return entry;
    }
    return NULL;
}

static bool has_prefix(const struct object *object, const void *prefix)
{
    return object->name[0] == *(const char *)prefix &&
           !strncmp(object->name, prefix, strlen(prefix));
}

bool object_holding(const void *address, struct object *found)
{
    return find(object_holds, address, found);
}

bool object_named(const char *prefix, struct object *found)
{
    return find(has_prefix, prefix, found);
}

bool is_behind_libc(void)
{
    struct object libc;

    return object_named(LIBC_SO, &libc) && libc.is_before_us;
}

bool is_in_libc(const void *function)
{
    struct object object;

    return object_holding(function, &object) && strcmp(object.name, LIBC_SO) == 0;
}

uint64_t objects_generation(void)
{
    return generation;
}

void keep_loaded(const void *address)
{
    struct object_entry *entry = find(object_holds, address, NULL);

    if (entry && !entry->object.is_program)
        entry->is_kept = true;
}

/* A preload's destructors run before those of the other libraries. From then on, opening one of
 * those libraries would run its constructors again. */
static atomic_bool is_exiting;

__attribute__((destructor)) static void note_exit(void)
{
    is_exiting = true;
}

void objects_hold_kept(void)
{
    if (is_exiting)
        return;

    FOR_EACH_ENTRY(entry)
    {
        if (!is_in_use(entry) || !entry->is_kept || entry->is_held)
            continue;

        struct own_work work = own_lookup_begin();
        dlopen(entry->object.map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        entry->is_held = true;
        own_work_end(work);
    }
}

bool object_awaits_init(const void *address)
{
    const struct object_entry *entry = find(object_holds, address, NULL);

    if (entry && entry->has_started)
        has_missed_a_change = true;
    return entry && !entry->has_started;
}

void object_note_init(const void *address)
{
    struct object_entry *entry = find(object_holds, address, NULL);

    if (entry)
        entry->has_started = true;
}

/* ---- Updating the table */

static int take_segments(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct object *object = argument;

    (void)size;
    if (info->dlpi_addr != object->base || info->dlpi_name != object->map->l_name)
        return false;
    object->segments = info->dlpi_phdr;
    object->segment_count = info->dlpi_phnum;
    return true;
}

/* dl_iterate_phdr() takes a second lock, which stays locked forever in a child that is forked
 * meanwhile. So it is used only where glibc offers no other way. */
static void find_segments(struct object *object)
{
    if (strverscmp(gnu_get_libc_version(), "2.36") < 0) {
        dl_iterate_phdr(take_segments, object);
        return;
    }

    int count = dlinfo(object->map, REQUEST_SEGMENTS, (void *)&object->segments);
    object->segment_count = count > 0 ? (uint16_t)count : 0;
}

static void describe(struct object *object, struct link_map *map, bool is_before_us)
{
    *object = (struct object){
        .map = map,
        .base = map->l_addr,
        .dynamic = map->l_ld,
        .is_program = !map->l_prev,
        .is_before_us = is_before_us,
    };
    strncpy(object->name, basename(map->l_name), sizeof(object->name) - 1);
    find_segments(object);
    for (size_t index = 0; index < object->segment_count; index++) {
        const ElfW(Phdr) *segment = &object->segments[index];

        if (segment->p_type != PT_LOAD)
            continue;
        if (!object->end)
            object->start = object->base + segment->p_vaddr;
        object->end = object->base + segment->p_vaddr + segment->p_memsz;
    }
}

static bool describes(const struct object_entry *entry, const struct link_map *map)
{
    const struct object *object = &entry->object;

    return is_in_use(entry) && object->map == map && object->base == map->l_addr &&
           object->dynamic == map->l_ld;
}

/* The table is mostly in the loader's order, so a search starts where the last one ended. */
static struct object_entry *entry_of(const struct link_map *map, struct object_cursor *cursor)
{
    for (int pass = 0; pass < 2; pass++) {
        for (struct object_entry *entry; (entry = next_entry(cursor));) {
            if (describes(entry, map))
                return entry;
        }
        *cursor = (struct object_cursor){&first_block, 0};
    }
    return NULL;
}

/* NULL if there is no memory. */
static struct object_entry *unused_entry(void)
{
    for (struct object_block *block = &first_block; block; block = block->next) {
        for (size_t index = 0; index < ENTRIES_PER_BLOCK; index++) {
            if (!is_in_use(&block->entries[index]))
                return &block->entries[index];
        }
        if (!block->next)
            block->next = sys_map_memory(sizeof(*block));
    }
    return NULL;
}

static void add(struct link_map *map, bool is_before_us)
{
    struct object_entry *entry = unused_entry();

    if (!entry) {
        record_loss("memtrace ran out of RAM for its list of libraries, so tensors or GPU "
                    "allocations may be missing. Free some RAM, or raise `ulimit -v`.");
        return;
    }
    describe(&entry->object, map, is_before_us);
    entry->has_started = entry->is_kept = entry->is_held = false;
    entry->is_new = true;
    entry->sequence++;
}

static struct link_map *first_map(void)
{
    static struct link_map *first;
    Dl_info place;

    if (!first && dladdr1(own_dynamic, &place, (void **)&first, RTLD_DL_LINKMAP)) {
        while (first->l_prev)
            first = first->l_prev;
    }
    return first;
}

/* Returns whether any object was dropped. */
static bool drop_unloaded(void (*forget)(const struct object *))
{
    struct object_cursor cursor = {&first_block, 0};
    bool are_all_new = atomic_exchange(&has_missed_a_change, false), has_dropped = false;

    for (const struct link_map *map = first_map(); map; map = map->l_next) {
        struct object_entry *listed = entry_of(map, &cursor);

        if (listed)
            listed->is_listed = true;
    }
    FOR_EACH_ENTRY(entry)
    {
        if (is_in_use(entry) && !entry->is_listed) {
            entry->sequence++;
            forget(&entry->object);
            has_dropped = true;
        }
        entry->is_listed = false;
        entry->is_new = are_all_new;
    }
    return has_dropped;
}

void objects_update(void (*forget)(const struct object *))
{
    struct object_cursor cursor = {&first_block, 0};
    bool has_changed = drop_unloaded(forget), is_before_us = true;

    for (struct link_map *map = first_map(); map; map = map->l_next) {
        is_before_us = is_before_us && map->l_ld != own_dynamic;
        if (!entry_of(map, &cursor)) {
            add(map, is_before_us);
            has_changed = true;
        }
    }
    generation += has_changed;
}

void objects_visit_new(void (*visit)(const struct object *))
{
    FOR_EACH_ENTRY(entry)
    {
        if (is_in_use(entry) && entry->is_new)
            visit(&entry->object);
    }
}
