/* Rules are learnt by running libunwind symbolically, on a frame that does not exist. Each register
 * holds a symbol, and each read from an address that is based on a symbol gives a new symbol. The
 * result, such as "the word at the stack pointer plus 40", holds for every frame at that code
 * address. */
#include "record/stacks/rules.h"

#include <errno.h>
#include <string.h>

#include "record/job.h"
#include "record/say.h"
#include "record/stacks/private_libunwind.h"
#include "record/stacks/readable.h"
#include "record/state.h"

#ifdef __x86_64__
#define FRAME_POINTER UNW_X86_64_RBP
#else
#define FRAME_POINTER UNW_AARCH64_X29
#endif

/* A symbolic value has the symbol's number in its upper bits, and a signed offset in this many
 * lower bits. That keeps it far from any real address. */
#define OFFSET_BITS 40
#define FIRST_SYMBOL (UINT64_C(1) << 22)
#define MAX_READS 16

enum symbol {
    SYMBOL_STACK_POINTER,
    SYMBOL_FRAME_POINTER,
    SYMBOL_OTHER,
    SYMBOL_FIRST_READ,
    SYMBOL_COUNT = SYMBOL_FIRST_READ + MAX_READS,
};

/* .eh_frame_hdr as every linker writes it. Offsets count from its start. */
struct unwind_index {
    uint8_t version, pointer_encoding, count_encoding, entry_encoding;
    int32_t tables;
    uint32_t count;
    struct index_entry {
        int32_t code, description;
    } entries[];
};

struct symbolic_step {
    const struct elf_object *object;
    uintptr_t address;
    struct address_span segment; /* of the last real read */
    uint64_t reads[MAX_READS];   /* the address behind each symbol from SYMBOL_FIRST_READ */
    unsigned read_count;
};

static uint64_t value_of(unsigned symbol)
{
    return (FIRST_SYMBOL + symbol) << OFFSET_BITS;
}

/* Returns SYMBOL_COUNT or more if the value is not symbolic. */
static uint64_t symbol_in(uint64_t value)
{
    return ((value + (UINT64_C(1) << (OFFSET_BITS - 1))) >> OFFSET_BITS) - FIRST_SYMBOL;
}

static uint64_t read_symbol(struct symbolic_step *step, uint64_t address)
{
    unsigned index = 0;

    while (index < step->read_count && step->reads[index] != address)
        index++;
    if (index == MAX_READS)
        return value_of(SYMBOL_OTHER);
    step->read_count += index == step->read_count;
    step->reads[index] = address;
    return value_of(SYMBOL_FIRST_READ + index);
}

/* The last word of a segment may reach past its end, but not past its page. */
__attribute__((noinline)) static int read_elsewhere(struct symbolic_step *step, uint64_t address,
                                                    unw_word_t *value)
{
    if (symbol_in(address) < SYMBOL_COUNT) {
        *value = read_symbol(step, address);
        return 0;
    }

    const struct elf_object *object = step->object;
    const ElfW(Phdr) *segment = segment_at(object, address);
    if (!segment)
        return -UNW_EINVAL;

    uintptr_t start = object->bias + segment->p_vaddr;
    uintptr_t last_byte = (start + segment->p_memsz - 1) | (SMALLEST_PAGE - 1);
    if (address + sizeof(*value) - 1 > last_byte)
        return -UNW_EINVAL;
    step->segment = (struct address_span){start, last_byte - start - sizeof(*value) + 2};
    memcpy(value, (const void *)address, sizeof(*value));
    return 0;
}

/* libunwind calls this for each byte of the tables. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
                         void *argument)
{
    struct symbolic_step *step = argument;

    (void)space;
    (void)writes;
    if (unlikely(!span_holds(step->segment, address)))
        return read_elsewhere(step, address, value);
    memcpy(value, (const void *)address, sizeof(*value));
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int writes, void *argument)
{
    const struct symbolic_step *step = argument;

    (void)space;
    (void)writes;
#ifdef __aarch64__
    if (number == UNW_AARCH64_PC)
#else
    if (number == UNW_X86_64_RIP)
#endif
        *value = step->address;
    else if (number == UNW_REG_SP)
        *value = value_of(SYMBOL_STACK_POINTER);
    else
        *value = value_of(number == FRAME_POINTER ? SYMBOL_FRAME_POINTER : SYMBOL_OTHER);
    return 0;
}

static const struct index_entry *find_entry(const struct unwind_index *index, uintptr_t address)
{
    enum {
        UNSIGNED_4 = 0x03,
        SIGNED_4 = 0x0B,
        FROM_DATA = 0x30
    };

    if (!index || index->version != 1 || (index->pointer_encoding & 7) != UNSIGNED_4 ||
        index->count_encoding != UNSIGNED_4 || index->entry_encoding != (FROM_DATA | SIGNED_4))
        return NULL;

    uint32_t low = 0, high = index->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (index->entries[middle].code <= (intptr_t)(address - (uintptr_t)index))
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &index->entries[low - 1] : NULL;
}

static struct libunwind library;

/* libunwind is given a table of just one entry, because its own search through the accessors is
 * slow. A miss is not reported as UNW_ENOINFO, because libunwind would then guess. */
static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int needs_rules, void *argument)
{
    const struct elf_object *object = ((const struct symbolic_step *)argument)->object;
    const struct index_entry *entry = find_entry((const void *)object->unwind_index, address);
    unw_dyn_info_t table = {
        .start_ip = object->start,
        .end_ip = object->end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = (uintptr_t)object->unwind_index,
                  .table_data = (uintptr_t)entry,
                  .table_len = 1},
    };

    return entry && library.search_table(space, address, &table, procedure, needs_rules,
                                         argument) == 0
               ? 0
               : -UNW_EINVAL;
}

static void release_procedure(unw_addr_space_t space, unw_proc_info_t *procedure, void *argument)
{
    (void)space;
    (void)procedure;
    (void)argument;
}

static int find_no_registered_code(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space;
    (void)argument;
    *list = 0;
    return -UNW_ENOINFO;
}

static struct frame_place place_of(uint64_t address, uint64_t callers_stack_pointer)
{
    uint64_t symbol = symbol_in(address);
    int64_t offset = (int64_t)(address - value_of((unsigned)symbol));
    struct frame_place place = {(int32_t)offset, BASE_NONE};

    if (symbol >= SYMBOL_COUNT || offset != place.offset)
        return place;
    if (symbol == SYMBOL_STACK_POINTER)
        place.base = BASE_STACK_POINTER;
    else if (symbol == SYMBOL_FRAME_POINTER)
        place.base = BASE_FRAME_POINTER;
    else if (value_of((unsigned)symbol) == callers_stack_pointer)
        place.base = BASE_CALLERS_STACK_POINTER;
    return place;
}

/* The address from which the value was read, or 0. */
static uint64_t source_of(const struct symbolic_step *step, uint64_t value)
{
    uint64_t index = symbol_in(value) - SYMBOL_FIRST_READ;

    return index < step->read_count && value == value_of(SYMBOL_FIRST_READ + (unsigned)index)
               ? step->reads[index]
               : 0;
}

static struct frame_rule run_symbolic_step(struct symbolic_step *step)
{
    static unw_cursor_t cursor; /* too large for a small stack */
    unw_word_t stack_pointer, return_address, frame_pointer;
    int stepped = library.init_remote(&cursor, library.space, step) == 0 ? library.step(&cursor)
                                                                         : -UNW_EINVAL;

    if (stepped == 0)
        return (struct frame_rule){.kind = RULE_OUTERMOST};
    if (stepped < 0 || library.get_reg(&cursor, UNW_REG_SP, &stack_pointer) != 0 ||
        library.get_reg(&cursor, UNW_REG_IP, &return_address) != 0 ||
        library.get_reg(&cursor, FRAME_POINTER, &frame_pointer) != 0)
        return (struct frame_rule){.kind = RULE_UNKNOWN};

    uint64_t saved_at = source_of(step, stack_pointer);
    struct frame_rule rule = {
        .stack_pointer = place_of(saved_at ? saved_at : stack_pointer, 0),
        .return_address = place_of(source_of(step, return_address), stack_pointer),
        .frame_pointer = place_of(source_of(step, frame_pointer), stack_pointer),
        .kind = RULE_NORMAL,
    };
    if (rule.stack_pointer.base == BASE_NONE || rule.return_address.base == BASE_NONE)
        rule.kind = RULE_UNKNOWN;
    else if (saved_at)
        rule.kind = rule.return_address.base == BASE_STACK_POINTER ? RULE_SIGNAL : RULE_REALIGNED;
    return rule;
}

#define SHORT_STACKS "call stacks show Python code and only the last C or C++ function"

static void report_missing_library(void)
{
    if (errno == EMFILE || errno == ENFILE) {
        append_record(SPOOL_NOTICE, (uint64_t[]){false},
                      "Too many files were open to load libunwind, so " SHORT_STACKS
                      ". Raise `ulimit -n`.");
        return;
    }
    append_record(SPOOL_NOTICE, (uint64_t[]){false},
                  LIBUNWIND_NAME " could not be loaded where the job ran, so " SHORT_STACKS
                                 ". Install libunwind there.");
    if (!atomic_exchange(&job_link.job->lacks_libunwind, 1))
        say("cannot load " LIBUNWIND_NAME ", so " SHORT_STACKS
            ". Recording goes on. Install libunwind for whole stacks.");
}

/* Loads libunwind, and tests it on one of our own frames, whose rule is known to be RULE_NORMAL. */
__attribute__((noinline)) static bool load_and_try(void)
{
    static const unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = find_no_registered_code,
        .access_mem = access_memory,
        .access_reg = access_register,
    };
    struct elf_object own;
    struct symbolic_step trial = {.object = &own,
                                  .address = (uintptr_t)__builtin_return_address(0) - 1};

    errno = 0;
    return libunwind_load(&library, &accessors) && find_object(trial.address, &own) &&
           run_symbolic_step(&trial).kind == RULE_NORMAL;
}

struct frame_rule learn_rule(const struct elf_object *object, uintptr_t address)
{
    static uint32_t missing_in_epoch;
    /* A child that was forked while another thread was inside libunwind finds this false, and loads
     * a fresh copy. */
    static atomic_bool is_at_rest;
    uint32_t epoch = atomic_load(&recorder->epoch);
    struct frame_rule rule = {.kind = RULE_UNKNOWN};

    if (!epoch || missing_in_epoch == epoch)
        return rule;
    if (!atomic_exchange(&is_at_rest, false) && !load_and_try()) {
        missing_in_epoch = epoch;
        report_missing_library();
        return rule;
    }
    rule = run_symbolic_step(&(struct symbolic_step){.object = object, .address = address});
    atomic_store(&is_at_rest, true);
    return rule;
}
