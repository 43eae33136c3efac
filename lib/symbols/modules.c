#include "symbols/modules.h"

#include <stdlib.h>

#include "symbols/attribution.h"
#include "symbols/binary.h"
#include "symbols/locator.h"

#define MOST_WARNINGS 5 /* on another machine, every binary may be missing */

struct known_address {
    uint64_t key;
    uint32_t first;
    uint16_t count, in_allocators;
};

struct module *module_for(struct modules *modules, const char *path, const char *identity)
{
    char *key = must_format("%s %s", identity ? identity : "", path);
    uint32_t index = names_index(&modules->keys, key);

    free(key);
    if (index == modules->list.count) {
        struct module *module = must_calloc(1, sizeof(*module));
        struct names *names = &modules->model->names;

        module->path = names_copy(names, path);
        module->identity = identity ? names_copy(names, identity) : NULL;
        module->library = library_name(path, names);
        module->is_allocator = is_allocator_module(path);
        module->is_installed = is_installed_module(path);
        module->is_interpreter = is_interpreter_module(path);
        ARRAY_PUSH(modules->list, module);
    }
    return modules->list.items[index];
}

static void name_address(struct module *module, uint64_t address, struct names *names,
                         struct known_address *known)
{
    struct site calls[MAX_CALLS_IN_FRAME];

    if (!module->binary)
        module->binary = binary_open(module->path, module->identity);

    size_t count = binary_calls(module->binary, address, names, calls, COUNT_OF(calls));
    if (!count)
        calls[count++] = (struct site){0};
    known->first = (uint32_t)module->calls.count;
    known->count = (uint16_t)count;
    for (size_t i = 0; i < count; i++) {
        calls[i].library = module->path;
        if (!calls[i].function && !calls[i].file)
            calls[i].offset = address;
        if (known->in_allocators == i && (module->is_allocator || is_allocator_call(&calls[i])))
            known->in_allocators++;
        ARRAY_PUSH(module->calls, calls[i]);
    }
}

struct address_calls module_calls(struct modules *modules, struct module *module, uint64_t address)
{
    struct known_address *known =
        MAP_INSERT(struct known_address, &module->addresses, address | UINT64_C(1) << 63);

    if (!known->count)
        name_address(module, address, &modules->model->names, known);
    return (struct address_calls){module->calls.items + known->first, known->count,
                                  known->in_allocators};
}

/* Returns false if the module needs no warning. Nearly all of a system's binaries are stripped, so
 * those get none. */
static bool needs_warning(const struct module *module, enum warning_kind *kind)
{
    switch (module->binary ? binary_state(module->binary) : BINARY_NAMED) {
    case BINARY_STRIPPED:
        *kind = WARNING_BINARY_STRIPPED;
        return !module->is_installed;
    case BINARY_CHANGED:
        *kind = WARNING_BINARY_CHANGED;
        return true;
    case BINARY_MISSING:
        *kind = WARNING_BINARY_MISSING;
        return *module->path == '/';
    default:
        return false;
    }
}

void modules_finish(struct modules *modules)
{
    struct model *model = modules->model;
    size_t unnamed = 0;

    for (size_t i = 0; i < modules->list.count; i++) {
        struct module *module = modules->list.items[i];
        enum warning_kind kind;

        if (needs_warning(module, &kind) && ++unnamed <= MOST_WARNINGS)
            warnings_add(&model->warnings, (struct warning){kind, .subject = module->path});
        binary_close(module->binary);
        map_clear(&module->addresses);
        free(module->calls.items);
        free(module);
    }
    if (unnamed > MOST_WARNINGS)
        warnings_add(&model->warnings, (struct warning){WARNING_MANY_BINARIES, .count = unnamed});
    free(modules->list.items);
    names_clear(&modules->keys);
}
