#include "objects.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

struct search {
    bool (*matches)(const char *path, struct search *);
    size_t number;
    const char *prefix;
    struct object *found;
};

static pid_t loading_process;

__attribute__((constructor)) static void remember_process(void)
{
    loading_process = getpid();
}

bool list_may_stay_locked(void)
{
    return loading_process && getpid() != loading_process;
}

static struct object describe(const struct dl_phdr_info *info)
{
    struct object object = {.path = info->dlpi_name, .base = info->dlpi_addr, .start = UINTPTR_MAX};

    for (size_t index = 0; index < info->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[index];
        uintptr_t start = object.base + segment->p_vaddr, end = start + segment->p_memsz;

        if (segment->p_type == PT_DYNAMIC)
            object.dynamic = (const void *)start;
        if (segment->p_type == PT_LOAD && start < object.start)
            object.start = start;
        if (segment->p_type == PT_LOAD && end > object.end)
            object.end = end;
    }
    return object;
}

static int visit(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct search *search = argument;

    (void)size;
    if (!search->matches(info->dlpi_name, search))
        return false;
    *search->found = describe(info);
    return true;
}

bool object_holding(const void *address, struct object *found)
{
    Dl_info place;
    struct link_map *map;

    if (!dladdr1(address, &place, (void **)&map, RTLD_DL_LINKMAP))
        return false;

    const ElfW(Ehdr) *header = place.dli_fbase;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG))
        return false;
    *found = describe(&(struct dl_phdr_info){
        .dlpi_addr = map->l_addr,
        .dlpi_name = map->l_name,
        .dlpi_phdr = (const void *)((const char *)header + header->e_phoff),
        .dlpi_phnum = header->e_phnum,
    });
    return true;
}

static const struct link_map *first_in_list(void)
{
    Dl_info place;
    struct link_map *map;

    if (!dladdr1(&loading_process, &place, (void **)&map, RTLD_DL_LINKMAP))
        return NULL;
    while (map->l_prev)
        map = map->l_prev;
    return map;
}

/* A forked child reads the list without its lock, as a debugger does. */
static bool find(struct search *search)
{
    if (!list_may_stay_locked())
        return dl_iterate_phdr(visit, search);
    for (const struct link_map *map = first_in_list(); map; map = map->l_next) {
        if (search->matches(map->l_name, search))
            return object_holding(map->l_ld, search->found);
    }
    return false;
}

static bool has_prefix(const char *path, struct search *search)
{
    return !strncmp(basename(path), search->prefix, strlen(search->prefix));
}

bool object_named(const char *prefix, struct object *found)
{
    return find(&(struct search){has_prefix, 0, prefix, found});
}

static bool counts_down(const char *path, struct search *search)
{
    (void)path;
    return search->number-- == 0;
}

bool object_numbered(size_t index, struct object *found)
{
    return find(&(struct search){counts_down, index, NULL, found});
}

static uintptr_t dynamic_value(const struct object *object, int tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

/* The loader adds the base to these, unless the dynamic section is read-only. */
static const void *dynamic_table(const struct object *object, int tag)
{
    uintptr_t value = dynamic_value(object, tag);

    return (const void *)(value && value < object->base ? value + object->base : value);
}

static bool relocates(const struct object *object, int table_tag, int size_tag, const char *symbol)
{
    const Elf64_Rela *relocations = dynamic_table(object, table_tag);
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);

    if (!relocations || !symbols || !names)
        return false;

    size_t count = dynamic_value(object, size_tag) / sizeof(*relocations);
    for (size_t index = 0; index < count; index++) {
        size_t number = ELF64_R_SYM(relocations[index].r_info);
        if (number && !strcmp(names + symbols[number].st_name, symbol))
            return true;
    }
    return false;
}

bool object_binds(const struct object *object, const char *symbol)
{
    return relocates(object, DT_JMPREL, DT_PLTRELSZ, symbol) ||
           relocates(object, DT_RELA, DT_RELASZ, symbol);
}

/* Only the hash table tells how many symbols there are. Its chains hold them in order. */
static size_t symbol_count(const struct object *object)
{
    const struct {
        uint32_t bucket_count, first_symbol, filter_size, shift;
        uint64_t filter[];
    } *table = dynamic_table(object, DT_GNU_HASH);
    size_t last = 0;

    if (!table)
        return 0;

    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_size);
    const uint32_t *chains = buckets + table->bucket_count;
    for (size_t index = 0; index < table->bucket_count; index++)
        last = buckets[index] > last ? buckets[index] : last;
    if (!last)
        return 0;
    while (!(chains[last - table->first_symbol] & 1))
        last++;
    return last + 1;
}

void object_list_functions(const struct object *object,
                           void (*take)(const char *symbol, uintptr_t start, size_t size))
{
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = symbols && names ? symbol_count(object) : 0;

    for (size_t index = 0; index < count; index++) {
        const Elf64_Sym *symbol = &symbols[index];

        if (symbol->st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) && symbol->st_shndx != SHN_UNDEF)
            take(names + symbol->st_name, object->base + symbol->st_value, symbol->st_size);
    }
}
