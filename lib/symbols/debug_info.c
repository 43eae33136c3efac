/* libdw's own searches need .debug_aranges, which clang does not write, and they miss functions in
 * a namespace or a local class. So this file builds its own index of address ranges. */
#include "symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include "base/affixes.h"
#include "symbols/address_map.h"
#include "symbols/symbol_table.h"

#define MOST_DEPTH 128 /* of nested scopes; a damaged file may have a cycle */
#define MOST_QUALIFIERS 16

struct compilation_unit {
    Dwarf_Die with_lines, with_functions; /* they differ with -gsplit-dwarf */
    bool is_indexed;
    struct address_map functions; /* each value is an index into debug_info.functions */
};

struct enclosing_scope {
    uint64_t key; /* the address of the inner entry's data */
    Dwarf_Die outer;
};

struct debug_info {
    Dwarf *dwarf;
    ARRAY(struct compilation_unit) units;
    struct address_map unit_ranges;
    ARRAY(Dwarf_Die) functions;
    struct map enclosing_scopes; /* the scope around each function, class and namespace */
};

static bool add_ranges(struct address_map *ranges, Dwarf_Die *die, uint64_t value)
{
    Dwarf_Addr base, start, end;
    size_t before = ranges->list.count;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        address_map_add(ranges, start, end, value);
    return ranges->list.count > before;
}

struct debug_info *debug_info_open(Elf *elf)
{
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;

    if (!dwarf)
        return NULL;

    struct debug_info *info = must_calloc(1, sizeof(*info));
    Dwarf_CU *cursor = NULL;
    Dwarf_Die die, split;
    uint8_t type;
    info->dwarf = dwarf;
    while (dwarf_get_units(dwarf, cursor, &cursor, NULL, &type, &die, &split) == 0) {
        struct compilation_unit unit = {
            die, type == DW_UT_skeleton && split.addr ? split : die, false, {{0}}};

        if (die.addr && add_ranges(&info->unit_ranges, &die, info->units.count))
            ARRAY_PUSH(info->units, unit);
    }
    address_map_sort(&info->unit_ranges);
    if (info->units.count)
        return info;
    debug_info_close(info);
    return NULL;
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    for (size_t i = 0; i < info->units.count; i++)
        free(info->units.items[i].functions.list.items);
    free(info->units.items);
    free(info->unit_ranges.list.items);
    free(info->functions.items);
    map_clear(&info->enclosing_scopes);
    dwarf_end(info->dwarf);
    free(info);
}

static bool is_named_scope(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_module;
}

/* NOLINTNEXTLINE(misc-no-recursion): MOST_DEPTH bounds it */
static void index_children(struct debug_info *info, struct compilation_unit *unit,
                           Dwarf_Die *parent, const Dwarf_Die *outer, int depth)
{
    Dwarf_Die die;

    if (depth == MOST_DEPTH || dwarf_child(parent, &die))
        return;
    do {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_lexical_block)
            index_children(info, unit, &die, outer, depth + 1);
        if (!is_named_scope(tag))
            continue;
        if (outer)
            MAP_INSERT(struct enclosing_scope, &info->enclosing_scopes, (uintptr_t)die.addr)
                ->outer = *outer;
        if (tag == DW_TAG_subprogram && add_ranges(&unit->functions, &die, info->functions.count))
            ARRAY_PUSH(info->functions, die);
        index_children(info, unit, &die, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? 0 : number;
}

static const Dwarf_Die *scope_around(const struct debug_info *info, Dwarf_Die die)
{
    Dwarf_Attribute attribute;

    for (int depth = 0; depth < MOST_DEPTH; depth++) {
        if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &die) &&
            !dwarf_formref_die(dwarf_attr(&die, DW_AT_specification, &attribute), &die))
            break;
    }

    const struct enclosing_scope *found =
        MAP_FIND(struct enclosing_scope, &info->enclosing_scopes, (uintptr_t)die.addr);
    return found ? &found->outer : NULL;
}

static const char *scope_name(Dwarf_Die *die)
{
    const char *name = text_attribute(die, DW_AT_name);

    if (name)
        return name;
    return dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
}

/* Builds a name such as "a::b::f" from the enclosing scopes. gcc records no mangled name for a
 * function that is local to its compilation unit. */
static char *qualified_name(const struct debug_info *info, Dwarf_Die die)
{
    char *name = must_strdup(scope_name(&die));
    const Dwarf_Die *outer;

    for (int i = 0; i < MOST_QUALIFIERS && (outer = scope_around(info, die)); i++) {
        die = *outer;

        char *longer = must_format("%s::%s", scope_name(&die), name);
        free(name);
        name = longer;
    }
    return name;
}

static const char *function_name(const struct debug_info *info, Dwarf_Die *die, struct names *names)
{
    const char *mangled = text_attribute(die, DW_AT_linkage_name);
    char *name;

    if (!mangled)
        mangled = text_attribute(die, DW_AT_MIPS_linkage_name);
    if (mangled && starts_with(mangled, "_Z"))
        name = readable_name(mangled);
    else if (text_attribute(die, DW_AT_name))
        name = qualified_name(info, *die);
    else
        return NULL;

    const char *copy = names_copy(names, name);
    free(name);
    return copy;
}

static const char *full_path(struct compilation_unit *unit, const char *path, struct names *names)
{
    const char *folder = text_attribute(&unit->with_lines, DW_AT_comp_dir);

    if (!path)
        return NULL;
    if (*path == '/' || !folder || *folder != '/')
        return names_copy(names, path);
    while (starts_with(path, "./"))
        path += 2;

    char *joined = must_format("%s/%s", folder, path);
    const char *copy = names_copy(names, joined);
    free(joined);
    return copy;
}

static struct site place_at(struct compilation_unit *unit, uint64_t address, struct names *names)
{
    Dwarf_Line *line = dwarf_getsrc_die(&unit->with_lines, address);
    int number = 0;

    if (!line || dwarf_lineno(line, &number))
        return (struct site){0};
    return (struct site){
        .file = full_path(unit, dwarf_linesrc(line, NULL, NULL), names),
        .line = (uint32_t)number,
    };
}

static struct site place_of_call(struct compilation_unit *unit, Dwarf_Die *inlined,
                                 struct names *names)
{
    Dwarf_Files *files;
    size_t count;

    if (!dwarf_hasattr(inlined, DW_AT_call_file) ||
        dwarf_getsrcfiles(&unit->with_lines, &files, &count))
        return (struct site){0};

    const char *path = dwarf_filesrc(files, number_attribute(inlined, DW_AT_call_file), NULL, NULL);
    return (struct site){
        .file = full_path(unit, path, names),
        .line = path ? (uint32_t)number_attribute(inlined, DW_AT_call_line) : 0,
    };
}

/* Moves `scope` to the inlined call or lexical block within it that contains the address. Returns
 * false if there is none. */
static bool step_inwards(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;

    if (dwarf_child(scope, &die))
        return false;
    do {
        int tag = dwarf_tag(&die);

        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* Lists the function at the address, followed by the calls that are inlined there, outermost first.
 * Returns how many there are. */
static size_t functions_at(struct debug_info *info, struct compilation_unit *unit, uint64_t address,
                           Dwarf_Die chain[MOST_DEPTH])
{
    if (!unit->is_indexed) {
        unit->is_indexed = true;
        index_children(info, unit, &unit->with_functions, NULL, 0);
        address_map_sort(&unit->functions);
    }

    const struct code_range *range = address_map_find(&unit->functions, address);
    if (!range)
        return 0;

    Dwarf_Die scope = chain[0] = info->functions.items[range->value];
    size_t count = 1;
    for (int depth = 1; depth < MOST_DEPTH && step_inwards(&scope, address); depth++) {
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            chain[count++] = scope;
    }
    return count;
}

size_t debug_info_calls(struct debug_info *info, uint64_t address, struct names *names,
                        struct site *calls, size_t room)
{
    const struct code_range *range = address_map_find(&info->unit_ranges, address);

    if (!range)
        return 0;

    struct compilation_unit *unit = &info->units.items[range->value];
    Dwarf_Die chain[MOST_DEPTH];
    size_t depth = functions_at(info, unit, address, chain), count = 0;
    calls[0] = place_at(unit, address, names);
    if (!depth)
        return calls[0].file != NULL;
    for (; depth && count < room; count++, depth--) {
        if (count)
            calls[count] = place_of_call(unit, &chain[depth], names);
        calls[count].function = function_name(info, &chain[depth - 1], names);
    }
    return count;
}
