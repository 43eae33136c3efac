/* An address does not identify a module, because Python reuses addresses and no hook sees those
 * frees. So the destructor of `object` is wrapped, which Python calls last for an instance of an
 * ordinary class. The module's own class is left alone: Python compares those destructors when a
 * program assigns to __class__, as FSDP does. */
#include "torch_modules.h"

#include "record/python/interpreter.h"
#include "record/stacks/hash.h"
#include "record/wiping.h"

/* An address has a few places in a small table, and then more in a large one, whose pages most
 * programs therefore never touch. */
#define SMALL_BITS 12
#define LARGE_BITS 18
#define SMALL_PROBES 4
#define MAX_PROBES 64
#define SPARE_BITS 8

/* A slot never becomes unused again, so a search can end at the first unused one. */
enum {
    SLOT_UNUSED,
    SLOT_VACATED
};

/* A thread claims a slot by its address, and sets the serial last. */
struct module_slot {
    _Atomic uintptr_t address;
    _Atomic uint32_t serial;
    _Atomic uint32_t kind, born; /* a hash of its class and caller, or 0; `changes` at the time */

    /* A hash of the class, if the wrapped destructor will not run for this module, and otherwise 0.
     * Only another class at the same address then shows that it has died. */
    _Atomic uint32_t unwatched_class;
};

struct module_table {
    _Atomic uint64_t spares[1 << SPARE_BITS]; /* a dead module's kind << 32 | its serial */
    struct module_slot slots[(1 << SMALL_BITS) + (1 << LARGE_BITS)];
};

static void *_Atomic table_memory;
static _Atomic uint64_t last_serial;
static _Atomic uint32_t changes; /* counts new serials and nodes of the backward pass */
static void (*destroy_object)(void *object);

static struct module_slot *slot_at(struct module_table *table, const void *module, unsigned probe)
{
    size_t home = hash_slot((uintptr_t)module, LARGE_BITS) + probe;

    return &table->slots[probe < SMALL_PROBES ? home % (1 << SMALL_BITS)
                                              : (1 << SMALL_BITS) + home % (1 << LARGE_BITS)];
}

static struct module_slot *find_slot(struct module_table *table, const void *module)
{
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        struct module_slot *slot = slot_at(table, module, probe);
        uintptr_t address = slot->address;

        if (address == (uintptr_t)module)
            return slot;
        if (address == SLOT_UNUSED)
            break;
    }
    return NULL;
}

static struct module_slot *claim_slot(struct module_table *table, const void *module)
{
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        struct module_slot *slot = slot_at(table, module, probe);
        uintptr_t address = slot->address;

        if ((address <= SLOT_VACATED &&
             atomic_compare_exchange_strong(&slot->address, &address, (uintptr_t)module)) ||
            address == (uintptr_t)module)
            return slot;
    }
    return NULL;
}

/* It loops because two threads can each claim a slot for one module. */
static void forget(struct module_table *table, const void *module)
{
    for (struct module_slot *slot; (slot = find_slot(table, module));) {
        uint32_t serial = atomic_exchange(&slot->serial, 0), kind = slot->kind;

        if (kind && slot->born == changes)
            table->spares[kind % (1 << SPARE_BITS)] = (uint64_t)kind << 32 | serial;
        slot->address = SLOT_VACATED;
    }
}

static void note_death(void *object)
{
    forget(table_memory, object);
    destroy_object(object);
}

static struct module_table *start_table(void)
{
    static atomic_bool is_started;
    struct module_table *table = kept_on_fork(&table_memory, sizeof(*table));

    if (table && !is_started && !atomic_exchange(&is_started, true)) {
        void (*_Atomic *destructor)(void *) = (void *)(python.object_type + TYPE_DESTRUCTOR);

        destroy_object = *destructor;
        *destructor = note_death;
    }
    return table;
}

static uint32_t hash_class(const void *module, uint32_t caller)
{
    return (uint32_t)hash_next(caller, size_at(module, OBJECT_TYPE)) | 1U << 31;
}

/* Python destroys an instance through the first of its bases that is written in C. That is `object`
 * unless the class also derives from one such as dict. */
static bool is_watched(const void *module)
{
    const char *type = pointer_at(module, OBJECT_TYPE);
    const char *of_python_classes = pointer_at(type, TYPE_DESTRUCTOR);

    while (type && pointer_at(type, TYPE_DESTRUCTOR) == of_python_classes)
        type = pointer_at(type, TYPE_BASE);
    return type == python.object_type;
}

uint32_t torch_module_known_serial(const void *module)
{
    struct module_table *table = table_memory;
    struct module_slot *slot =
        table && (uintptr_t)module > SLOT_VACATED ? find_slot(table, module) : NULL;

    if (!slot)
        return 0;

    uint32_t serial = slot->serial, class = slot->unwatched_class;
    return serial && class && class != hash_class(module, 0) ? 0 : serial;
}

static uint32_t next_serial(struct module_table *table, uint32_t kind)
{
    _Atomic uint64_t *place = &table->spares[kind % (1 << SPARE_BITS)];
    uint64_t spare = *place;

    if (kind && spare >> 32 == kind && atomic_compare_exchange_strong(place, &spare, 0) &&
        (uint32_t)spare)
        return (uint32_t)spare;

    uint64_t serial = ++last_serial;
    changes++;
    return serial <= UINT32_MAX ? (uint32_t)serial : 0;
}

static uint32_t serial_of(const void *module, uint32_t kind)
{
    uint32_t known = torch_module_known_serial(module);
    struct module_table *table = known ? NULL : start_table();

    if (!table)
        return known;

    struct module_slot *slot = find_slot(table, module);
    if (slot && slot->serial && !torch_module_known_serial(module))
        slot->serial = 0;
    if (!slot && !(slot = claim_slot(table, module)))
        return 0;

    uint32_t serial = next_serial(table, kind);
    slot->kind = kind;
    slot->born = changes;
    slot->unwatched_class = is_watched(module) ? 0 : hash_class(module, 0);
    return atomic_compare_exchange_strong(&slot->serial, &known, serial) ? serial : known;
}

uint32_t torch_module_serial(const void *module)
{
    return serial_of(module, 0);
}

uint32_t torch_module_serial_in(const void *module, uint32_t caller)
{
    return serial_of(module, hash_class(module, caller));
}

void torch_modules_note_backward(void)
{
    changes++;
}
