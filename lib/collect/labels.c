#include "collect/labels.h"

#include "base/affixes.h"
#include "collect/members.h"
#include "collect/origins.h"

/* Every checkpoint repeats the stack table, so labels must not fill it. Batches of varying length
 * give each module ever new shapes. Past the first limit, a new shape is therefore kept only for a
 * tensor that is larger than any since then from the same stack and module, because those are the
 * ones that make a new peak. */
#define PLENTY_OF_SHAPES (1 << 17)
#define MAX_SHAPES (1 << 19)
#define MAX_OTHER_LABEL_FRAMES (1 << 20)

_Static_assert(SPOOL_MAX_IDS + 2 * MAX_RANGES + MAX_SHAPES + MAX_OTHER_LABEL_FRAMES <
                   MAX_STACK_ENTRIES,
               "labels would take room from stacks");

struct largest_tensor {
    uint64_t key, size;
};

#define MAX_RECENT_LABELS 4096

struct recent_label {
    uint64_t key;
    struct block_label label; /* its texts are the stack table's */
    uint32_t id;
};

const char *read_label(uint64_t word, char *text, struct block_label *label)
{
    *label = (struct block_label){
        .phase = (uint8_t)word, .role = (uint8_t)(word >> 8), .module = (uint32_t)(word >> 32)};
    if (label->phase >= PHASE_FACTS || label->role >= ROLE_FACTS)
        return NULL;
    if (!(word >> 16 & 1))
        return text;

    char *open = strchr(text, '['), *close = open ? strchr(open, ']') : NULL;
    if (!close)
        return NULL;
    *open = *close = '\0';
    label->dtype = text;
    label->shape = open + 1;
    return is_shape_text(label->shape) ? close + 1 : NULL;
}

static bool has_room_for_text(const struct stack_table *table)
{
    return table->text_bytes < MAX_STACK_TEXT_BYTES / 2;
}

static bool has_room_for_modules(struct collector *collector, struct tracked *process)
{
    if (process->stacks.other_label_frames < MAX_OTHER_LABEL_FRAMES &&
        has_room_for_text(&process->stacks))
        return true;
    write_notice(collector, process, false,
                 "The program has more modules and shapes than a trace can hold, so some later "
                 "tensors have no module and no shape.");
    return false;
}

static bool is_largest_so_far(struct tracked *process, uint32_t stack, uint32_t module,
                              uint64_t size)
{
    struct largest_tensor *largest = MAP_INSERT(struct largest_tensor, &process->largest_tensors,
                                                (uint64_t)module << 32 | stack << 1 | 1);

    if (size <= largest->size)
        return false;
    largest->size = size;
    return true;
}

static bool has_room_for_shape(struct collector *collector, struct tracked *process, uint32_t stack,
                               uint32_t module, uint64_t size)
{
    size_t shapes = process->stacks.shape_frames;

    if (shapes < PLENTY_OF_SHAPES ||
        (shapes < MAX_SHAPES &&
         (size == ALWAYS_LARGEST || is_largest_so_far(process, stack, module, size))))
        return true;
    write_notice(collector, process, false,
                 "The program has more tensor shapes than a trace can hold, so some later tensors "
                 "have no shape.");
    return false;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash * 31 + (unsigned char)*text;
    return hash;
}

static bool is_same_label(const struct block_label *a, const struct block_label *b)
{
    if (a->phase != b->phase || a->module != b->module || a->role != b->role)
        return false;
    if (!a->shape || !b->shape)
        return a->shape == b->shape;
    return strcmp(a->shape, b->shape) == 0 && strcmp(a->dtype, b->dtype) == 0;
}

/* Like label_find(), which takes up to six lookups. Every step repeats the same labels, so this
 * mostly takes one. */
static uint32_t find_label(struct tracked *process, const struct block_label *label)
{
    uint64_t word = (uint64_t)label->module << 32 | label->phase << 24 | label->role << 16 | 1;
    uint64_t key = label->shape ? hash_text(hash_text(word, label->dtype), label->shape) | 1 : word;
    struct recent_label *recent = MAP_FIND(struct recent_label, &process->recent_labels, key);

    if (recent && is_same_label(&recent->label, label))
        return recent->id;

    uint32_t id = label_find(&process->stacks, *label);
    if (!id)
        return 0;
    if (process->recent_labels.count == MAX_RECENT_LABELS)
        map_clear(&process->recent_labels);
    *MAP_INSERT(struct recent_label, &process->recent_labels, key) =
        (struct recent_label){key, label_of(&process->stacks, id), id};
    return id;
}

static uint32_t intern_within_budget(struct collector *collector, struct tracked *process,
                                     struct block_label label, uint32_t stack, uint64_t size)
{
    uint32_t id = find_label(process, &label);

    if (id || !(label.phase || label.module || label.shape || label.role))
        return id;
    if (!has_room_for_modules(collector, process))
        label = (struct block_label){.phase = label.phase, .role = label.role};
    if (label.shape && !has_room_for_shape(collector, process, stack, label.module, size))
        label.shape = NULL;

    struct table_size before = table_size_of(process);
    id = label_intern(&process->stacks, label);
    write_table_since(collector, process, before);
    return id;
}

struct origin origin_with_label(struct collector *collector, struct tracked *process,
                                struct origin origin, struct block_label label, uint64_t size)
{
    origin.label = intern_within_budget(collector, process, label, origin.stack, size);
    return origin;
}

bool translate_module(struct collector *collector, struct tracked *process, const uint64_t *record,
                      const char *text)
{
    char class_name[SPOOL_MAX_TEXT + 1] = "";
    uint32_t serial = (uint32_t)(record[1] >> 32);

    if (record[2] > strlen(text))
        return false;
    if (!serial || !has_room_for_modules(collector, process))
        return true;
    memcpy(class_name, text, record[2]);

    struct table_size before = table_size_of(process);
    module_set_name(&process->stacks, serial,
                    (struct module_name){text + record[2], class_name, (uint32_t)record[1]});
    write_table_since(collector, process, before);
    return true;
}

/* ---- Mapped parameters */

static bool is_inside_a_block(const struct block_table *blocks, uint64_t address)
{
    FOR_EACH_BLOCK(live, blocks) {
        if (address - live->address < live->block.size)
            return true;
    }
    return false;
}

static void add_mapped(struct collector *collector, struct tracked *process,
                       struct mapped_parameter found)
{
    struct process *ledger = &process->ledger;

    for (size_t i = 0; i < ledger->mapped.count; i++) {
        struct mapped_parameter *known = &ledger->mapped.items[i];

        if (known->address == found.address && known->gone_after == STILL_MAPPED) {
            known->size = found.size;
            known->module = found.module;
            return;
        }
    }
    if (ledger->mapped.count == MAX_MAPPED_PARAMETERS)
        write_notice(collector, process, false,
                     "More than 16,384 parameters lie in mapped files. The later ones are not "
                     "counted.");
    else if (!is_inside_a_block(tracked_blocks(process, found.space), found.address))
        ARRAY_PUSH(ledger->mapped, found);
}

/* A parameter that is gone matters only while it belongs to the current peak. */
static void forget_unmapped(struct process *ledger, uint16_t space)
{
    uint64_t first_unmap = first_unmap_since_peak(ledger, space);
    size_t kept = 0;

    for (size_t i = 0; i < ledger->mapped.count; i++) {
        const struct mapped_parameter *mapped = &ledger->mapped.items[i];

        if (mapped->space != space || mapped->gone_after == STILL_MAPPED ||
            was_mapped_at_peak(ledger, mapped, first_unmap))
            ledger->mapped.items[kept++] = *mapped;
    }
    ledger->mapped.count = kept;
}

void unmap_parameters(struct process *ledger, struct address_interval gone)
{
    const struct mapped_parameter *ended = NULL;

    for (size_t i = 0; i < ledger->mapped.count; i++) {
        struct mapped_parameter *mapped = &ledger->mapped.items[i];

        if (mapped->address >= gone.start && mapped->address < gone.end &&
            mapped->gone_after == STILL_MAPPED) {
            mapped->gone_after = ledger->last_block;
            ended = mapped;
        }
    }
    if (ended)
        forget_unmapped(ledger, ended->space);
}

/* ---- Relabelling */

static struct block_label with_parts(struct block_label label, struct block_label parts)
{
    if (parts.phase)
        label.phase = parts.phase;
    if (parts.module)
        label.module = parts.module;
    if (parts.role)
        label.role = parts.role;
    if (parts.shape) {
        label.shape = parts.shape;
        label.dtype = parts.dtype;
    }
    return label;
}

static void relabel(struct collector *collector, struct tracked *process, struct live_block *live,
                    struct block_label parts)
{
    struct origin *origin = &live->block.origin;
    struct block_label label = label_of(&process->stacks, origin->label);

    /* A gradient may be a view of a bucket, which holds those of many modules. */
    if (label.role == ROLE_FACT_BUCKET)
        return;
    label = with_parts(label, parts);

    uint32_t id = intern_within_budget(collector, process, label, origin->stack, ALWAYS_LARGEST);

    if (id == origin->label)
        return;
    origin->label = id;
    block_table_mark(tracked_blocks(process, live->block.space), live);

    struct buffer *note = begin_note(&collector->writer);
    put_varint(note, process->ledger.last_block - live->block.id);
    put_varint(note, id);
    write_note(&collector->writer, &process->stream, NOTE_RELABEL);
}

void translate_relabel(struct collector *collector, struct tracked *process, uint16_t space,
                       const uint64_t *record, struct block_label parts)
{
    uint64_t address = record[2], size = record[3];
    struct live_block *live = block_table_find(tracked_blocks(process, space), address);

    if (live) {
        relabel(collector, process, live, parts);
    } else if (address && size) {
        /* No block will carry this label, but the report finds the parameters' shapes in the table.
         */
        intern_within_budget(collector, process, parts, 0, ALWAYS_LARGEST);
        add_mapped(collector, process,
                   (struct mapped_parameter){address, size, process->ledger.last_block,
                                             STILL_MAPPED, parts.module, space});
    }
}

/* ---- Shapes that come after the allocation */

#define MAX_EMPTIED_STORAGES 65536

struct emptied_storage {
    uint64_t storage, size;
    uint32_t label;
};

/* The CPU and the GPUs share one range of addresses, so at most one space has it. */
static struct live_block *find_torch_block(struct tracked *process, uint64_t address)
{
    struct live_block *live = NULL;

    for (size_t space = 0; !live && space < process->ledger.spaces.count; space++) {
        if (starts_with(process->ledger.spaces.items[space].name, "torch:"))
            live = block_table_find(tracked_blocks(process, (uint16_t)space), address);
    }
    return live;
}

static void note_emptied(struct tracked *process, uint64_t storage, const struct block *block)
{
    if (process->emptied_storages.count == MAX_EMPTIED_STORAGES)
        map_clear(&process->emptied_storages);
    *MAP_INSERT(struct emptied_storage, &process->emptied_storages, storage) =
        (struct emptied_storage){storage, block->size, block->origin.label};
}

static struct block_label take_emptied(struct tracked *process, uint64_t storage, uint64_t least,
                                       uint64_t most)
{
    struct emptied_storage *old =
        MAP_FIND(struct emptied_storage, &process->emptied_storages, storage);
    struct block_label label = {0};

    if (old && old->size >= least && old->size <= most)
        label = label_of(&process->stacks, old->label);
    if (old)
        MAP_REMOVE(&process->emptied_storages, old);
    return label;
}

bool translate_late_shape(struct collector *collector, struct tracked *process,
                          const uint64_t *record, char *text)
{
    uint64_t least = record[2], most = record[3], storage = record[4];
    struct live_block *live = find_torch_block(process, record[1]);
    struct block_label given;

    if (!read_label(record[5], text, &given))
        return false;
    if (live && storage && !most)
        note_emptied(process, storage, &live->block);
    else if (live && storage)
        given = take_emptied(process, storage, least, most);
    if (live && live->block.size >= least && live->block.size <= most)
        relabel(collector, process, live,
                (struct block_label){.shape = given.shape, .dtype = given.dtype});
    return true;
}
