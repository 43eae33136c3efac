/* The functions in an ELF file's symbol table. A zeroed struct is an empty table. */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "symbols/address_map.h"

struct symbol_table {
    Elf *elf;
    size_t names_section;
    struct address_map ranges;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. Returns false if there is no such table. */
bool symbol_table_read(struct symbol_table *symbols, Elf *elf, uint32_t type);

/* Returns the name of the function that contains the address, or NULL. */
const char *symbol_at(const struct symbol_table *symbols, uint64_t address);

/* Returns the name demangled, and without parameters, a version or a compiler's suffix such as
 * ".cold". The caller frees it. */
char *readable_name(const char *symbol);
