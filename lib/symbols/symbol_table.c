#include "symbols/symbol_table.h"

#include <gelf.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

static void read_table(struct symbol_table *symbols, Elf_Data *data)
{
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;

        /* If a function has several names, prefer the exported one, which people know. */
        uint64_t is_exported = GELF_ST_BIND(symbol.st_info) != STB_LOCAL;
        address_map_add(&symbols->ranges, symbol.st_value, symbol.st_value + symbol.st_size,
                        is_exported << 32 | symbol.st_name);
    }
    address_map_sort(&symbols->ranges);
}

bool symbol_table_read(struct symbol_table *symbols, Elf *elf, uint32_t type)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) && header.sh_type == type) {
            symbols->elf = elf;
            symbols->names_section = header.sh_link;
            read_table(symbols, elf_getdata(section, NULL));
            return true;
        }
    }
    return false;
}

const char *symbol_at(const struct symbol_table *symbols, uint64_t address)
{
    const struct code_range *range = address_map_find(&symbols->ranges, address);
    const char *name =
        range ? elf_strptr(symbols->elf, symbols->names_section, (uint32_t)range->value) : NULL;

    return name && *name ? name : NULL;
}

static void cut_clone_suffix(char *name)
{
    static const char *const suffixes[] = {".cold",     ".part.",      ".isra.", ".constprop.",
                                           ".lto_priv", ".localalias", ".llvm.", "@"};

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *at = strstr(name, suffixes[i]);
        if (at && at > name)
            *at = '\0';
    }
}

char *readable_name(const char *symbol)
{
    char *name = must_strdup(symbol);

    cut_clone_suffix(name);

    char *demangled = name[0] == '_' ? cplus_demangle(name, DMGL_AUTO | DMGL_ANSI) : NULL;
    if (!demangled)
        return name;
    free(name);
    return demangled;
}
