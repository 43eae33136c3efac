#include "record/stacks/code.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "record/settings.h"
#include "record/spare_stack.h"
#include "record/stacks/hash.h"
#include "record/stacks/readable.h"
#include "record/stacks/shared_rules.h"
#include "record/stacks/table.h"
#include "spool/system.h"

#define FIRST_TABLE_BITS 8
#define MAX_ENTRIES (1 << 20)
#define ARENA_STEP (64 << 10)
#define MARK_SIZE 32
#define LONGEST_WAIT_NS (2 * NS_PER_SECOND)
#define SLEEP_NS (NS_PER_MS / 50)

/* For a module's two texts, and a notice or two. */
#define SPOOL_WORDS_NEEDED (SPOOL_MAX_TEXT / 8 + 96)

struct loaded_module {
    struct loaded_module *older;
    struct elf_object object;
    uint32_t path, identity;     /* ids of texts */
    uint64_t build;              /* a hash of its build id, or 0 without one */
    _Atomic uint32_t generation; /* the last in which it was seen to be loaded */
    bool is_permanent;
    /* Some bytes that distinguish this module from others. `mark` is a copy of them. */
    const void *marked;
    uint8_t mark[MARK_SIZE];
};

static _Atomic uint32_t current_generation;

/* The loader can reuse an address before dlclose() returns. So while a dlclose() is under way, each
 * walk gets a new generation, and reuses nothing from other walks. */
uint32_t code_generation(void)
{
    if (unlikely(atomic_load(&recorder->stacks.unloading) > 0))
        return atomic_fetch_add(&current_generation, 1) + 1;
    return atomic_load(&current_generation);
}

void code_unloading_begins(void)
{
    atomic_fetch_add(&recorder->stacks.unloading, 1);
}

/* The count must not go below 0. A child that was forked by a destructor starts with a count of 0,
 * and still gets here. */
void code_unloading_ends(void)
{
    uint32_t count = atomic_load(&recorder->stacks.unloading);

    atomic_fetch_add(&current_generation, 1);
    while (count && !atomic_compare_exchange_weak(&recorder->stacks.unloading, &count, count - 1))
        ;
}

/* The memory is zeroed. It is never freed, because other threads read it without a lock. */
static void *take_memory(size_t size)
{
    struct stack_roots *roots = &recorder->stacks;

    size = (size + CACHE_LINE - 1) & -(size_t)CACHE_LINE;
    if (size > ARENA_STEP / 4)
        return sys_map_memory(size);
    if (size > roots->spare_size) {
        roots->spare = sys_map_memory(ARENA_STEP);
        roots->spare_size = roots->spare ? ARENA_STEP : 0;
    }
    if (size > roots->spare_size)
        return NULL;
    roots->spare_size -= size;
    roots->spare += size;
    return roots->spare - size;
}

static bool holds(const struct elf_object *object, uintptr_t address)
{
    return address >= object->start && address < object->end;
}

static const void *mark_of(const struct elf_object *object)
{
    const uint8_t *index = object->unwind_index;

    return index && segment_at(object, (uintptr_t)index + MARK_SIZE - 1)
               ? (const void *)index
               : (const void *)object->start;
}

/* Checks that the module is still mapped. glibc unloads its character sets and name services
 * without any call that a hook could see. */
static bool is_in_place(const struct loaded_module *module)
{
    return is_readable(module->marked, MARK_SIZE) &&
           memcmp(module->marked, module->mark, MARK_SIZE) == 0;
}

/* Returns 0 unless the identity is a build id. The other form, a size and a time with a colon
 * between them, can be equal for two different builds. */
static uint64_t hash_build(const char *identity, const struct elf_object *object)
{
    uint64_t hash = (uintptr_t)object->unwind_index - object->bias;

    if (!*identity || strchr(identity, ':') || !object->unwind_index)
        return 0;
    while (*identity)
        hash = hash_next(hash, (uint8_t)*identity++);
    return hash;
}

static bool describe_module(uintptr_t address, struct loaded_module *module)
{
    static char identity[IDENTITY_SIZE];
    const struct elf_object *object = &module->object;

    if (!find_object(address, &module->object))
        return false;
    identify_object(object, identity);
    module->path = stack_text_id(object->path, SPOOL_MAX_TEXT);
    module->identity = *identity ? stack_text_id(identity, sizeof(identity)) : 0;
    module->build = hash_build(identity, object);
    module->is_permanent = holds(object, (uintptr_t)describe_module) ||
                           holds(object, getauxval(AT_PHDR)) || holds(object, (uintptr_t)getauxval);
    module->marked = mark_of(object);
    memcpy(module->mark, module->marked, MARK_SIZE);
    return true;
}

static bool is_same_module(const struct loaded_module *a, const struct loaded_module *b)
{
    return a->object.start == b->object.start && a->path == b->path && a->identity == b->identity &&
           memcmp(a->mark, b->mark, MARK_SIZE) == 0;
}

static const struct loaded_module *module_at(uintptr_t address, uint32_t generation)
{
    struct loaded_module **newest = &recorder->stacks.modules, *module = *newest;
    struct loaded_module seen = {.older = *newest};

    for (; module; module = module->older) {
        if (!holds(&module->object, address))
            continue;
        if (module->is_permanent || (module->generation == generation && is_in_place(module)))
            return module;
    }
    if (!describe_module(address, &seen))
        return NULL;
    for (module = *newest; module && !is_same_module(module, &seen); module = module->older)
        ;
    if (!module && (module = take_memory(sizeof(*module)))) {
        *module = seen;
        *newest = module;
    }
    if (module)
        module->generation = generation;
    return module;
}

static struct code_table *table_with_room(void)
{
    struct code_table *old = atomic_load(&recorder->stacks.code);

    if (old && old->count <= old->mask / 3)
        return old;

    unsigned bits = old ? 64 - old->shift + 1 : FIRST_TABLE_BITS;
    struct code_table *table = take_memory(sizeof(*table) + (sizeof(table->slots[0]) << bits));
    if (!table)
        return NULL;
    *table = (struct code_table){64 - bits, (1U << bits) - 1, old ? old->count : 0};
    for (size_t i = 0; old && i <= old->mask; i++) {
        struct code *code = atomic_load(&old->slots[i]), *none;

        if (code)
            atomic_init(code_slot(table, code->address, &none), code);
    }
    atomic_store_explicit(&recorder->stacks.code, table, memory_order_release);
    return table;
}

static struct frame_rule rule_at(const struct loaded_module *module, uintptr_t address)
{
    uint64_t key = hash_next(module->build, address - module->object.bias);
    struct frame_rule rule;

    if (module->build && shared_rule_find(key, &rule))
        return rule;
    rule = learn_rule(&module->object, address);
    if (module->build && rule.kind != RULE_UNKNOWN)
        shared_rule_add(key, rule, recorder->writer.pid);
    return rule;
}

static void describe_code(struct code *code, const struct loaded_module *module)
{
    /* The library keeps frame pointers, so that its callers are known even without libunwind. */
    static const struct frame_rule by_frame_pointer = {
        .stack_pointer = {16, BASE_FRAME_POINTER},
        .return_address = {8, BASE_FRAME_POINTER},
        .frame_pointer = {0, BASE_FRAME_POINTER},
        .kind = RULE_NORMAL,
    };
    struct frame_rule *rule = &code->rule;

    code->module = module;
    if (!module)
        return;
    code->is_memtrace = holds(&module->object, (uintptr_t)describe_code);
    *rule = rule_at(module, code->address);
    if (code->is_memtrace && rule->kind == RULE_UNKNOWN)
        *rule = by_frame_pointer;
    code->follows_frame_pointer = rule->stack_pointer.base == BASE_FRAME_POINTER ||
                                  rule->return_address.base == BASE_FRAME_POINTER ||
                                  rule->frame_pointer.base == BASE_FRAME_POINTER;
}

static struct code *enter_code(uintptr_t address, uint32_t generation)
{
    struct code_table *table = table_with_room();
    struct code *code;

    if (!table)
        return NULL;

    struct code *_Atomic *slot = code_slot(table, address, &code);
    const struct loaded_module *module = module_at(address, generation);
    if (code && code->module == module) {
        atomic_store(&code->generation, generation);
        return code;
    }
    code = table->count < MAX_ENTRIES ? take_memory(sizeof(*code)) : NULL;
    if (code) {
        *code = (struct code){.address = address, .generation = generation};
        describe_code(code, module);
        table->count++;
        atomic_store_explicit(slot, code, memory_order_release);
    }
    return code;
}

/* The holder of this lock has signals blocked and takes no other lock, so only a debugger can make
 * the wait time out. */
static bool lock_learning(void)
{
    for (uint64_t waited = 0; waited < LONGEST_WAIT_NS; waited += SLEEP_NS) {
        if (!atomic_exchange(&recorder->stacks.is_learning, true))
            return true;
        sys_sleep(SLEEP_NS);
    }
    return false;
}

static void with_learning_lock(void (*work)(void *), void *argument)
{
    uint64_t mask = sys_block_signals(ALL_SIGNALS);

    if (lock_learning()) {
        switch_to_spare_stack(work, argument, mask);
        atomic_store(&recorder->stacks.is_learning, false);
    }
    sys_restore_signals(mask);
}

struct learn_request {
    uintptr_t address;
    uint32_t generation;
    struct code *code;
};

static void learn(void *argument)
{
    struct learn_request *request = argument;

    request->code = enter_code(request->address, request->generation);
}

struct code *learn_code(uintptr_t address, struct code *known, uint32_t generation)
{
    const struct loaded_module *module = known ? known->module : NULL;

    if (module && (module->is_permanent || module->generation == generation)) {
        atomic_store_explicit(&known->generation, generation, memory_order_relaxed);
        return known;
    }
    /* Reserve room before taking the lock, so that its holder never waits for the collector. */
    if (!stack_epoch() || !reserve(SPOOL_WORDS_NEEDED))
        return NULL;

    int saved = errno;
    struct learn_request request = {address, generation, NULL};

    with_learning_lock(learn, &request);
    errno = saved;
    return request.code;
}

static void learn_own_rule(void *unused)
{
    const struct loaded_module *own = module_at((uintptr_t)load_unwinder, code_generation());

    (void)unused;
    if (own)
        learn_rule(&own->object, (uintptr_t)load_unwinder);
}

void load_unwinder(void)
{
    if (settings.stacks != STACKS_NONE && reserve(SPOOL_WORDS_NEEDED))
        with_learning_lock(learn_own_rule, NULL);
}

struct frame frame_of_code(const struct code *code)
{
    const struct loaded_module *module = code->module;

    if (!module)
        return (struct frame){.number = code->address, .kind = FRAME_NATIVE};
    return (struct frame){code->address - module->object.bias, module->identity, module->path,
                          FRAME_NATIVE};
}
