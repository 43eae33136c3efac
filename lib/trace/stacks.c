#include "trace/stacks.h"

#include <stdlib.h>

#include "trace/format.h"

struct content_entry {
    uint64_t hash;
    uint32_t id;
};

struct named_module {
    uint64_t serial;
    uint32_t id;
};

uint32_t stacks_intern_text(struct stack_table *table, const char *text)
{
    uint32_t index = names_find(&table->texts, text);

    if (index != NO_NAME)
        return index + 1;
    if (table->checksums.count == MAX_STACK_ENTRIES ||
        table->text_bytes + strlen(text) > MAX_STACK_TEXT_BYTES)
        return 0;
    table->text_bytes += strlen(text);
    ARRAY_PUSH(table->checksums, 0);
    return names_index(&table->texts, text) + 1;
}

static uint64_t hash_of(const struct stack_node *node)
{
    const uint64_t words[] = {node->frame.number,
                              (uint64_t)node->frame.name << 32 | node->frame.file,
                              (uint64_t)node->frame.kind << 32 | node->parent};
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        hash = (hash ^ words[i]) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 29;
    }
    return hash | 1;
}

static bool same_node(const struct stack_node *a, const struct stack_node *b)
{
    return a->parent == b->parent && a->frame.kind == b->frame.kind &&
           a->frame.name == b->frame.name && a->frame.file == b->frame.file &&
           a->frame.number == b->frame.number;
}

/* A new stack adds consecutive nodes, each the child of the one before. Such a node is found right
 * after its parent, which keeps most nodes out of the map and saves its cache misses. */
static bool follows_parent(const struct stack_node *node, uint32_t id)
{
    return node->parent + 1 == id;
}

/* Returns the id of an equal node in the map. Otherwise it returns 0, and sets the key under which
 * to add this one. */
static uint32_t find_in_map(const struct stack_table *table, const struct stack_node *node,
                            uint64_t *key)
{
    const struct content_entry *known;

    for (*key = hash_of(node); (known = MAP_FIND(struct content_entry, &table->by_content, *key));
         *key += 2) {
        if (same_node(&table->nodes.items[known->id - 1], node))
            return known->id;
    }
    return 0;
}

/* Like find_in_map(), for the whole table. The newest node has no child yet, and its first child
 * will follow it and so needs no key. */
static uint32_t find_node(const struct stack_table *table, const struct stack_node *node,
                          uint64_t *key)
{
    if (node->parent >= table->nodes.count)
        return 0;
    if (same_node(&table->nodes.items[node->parent], node))
        return node->parent + 1;
    return find_in_map(table, node, key);
}

void stacks_append(struct stack_table *table, uint32_t parent, struct frame frame)
{
    if (table->nodes.count == MAX_STACK_ENTRIES)
        return;
    ARRAY_PUSH(table->nodes, (struct stack_node){frame, parent});
    if (frame.kind < FRAME_PHASE)
        return;
    if (frame.kind == FRAME_SHAPE)
        table->shape_frames++;
    else
        table->other_label_frames++;

    const struct stack_node *module = stack_node(table, parent);
    if (frame.kind == FRAME_MODULE_NAME && module && module->frame.kind == FRAME_MODULE &&
        module->frame.number)
        MAP_INSERT(struct named_module, &table->module_names, module->frame.number)->id =
            (uint32_t)table->nodes.count;
}

uint32_t stacks_module_name(const struct stack_table *table, uint32_t serial)
{
    const struct named_module *module =
        serial ? MAP_FIND(struct named_module, &table->module_names, serial) : NULL;

    return module ? module->id : 0;
}

uint32_t stacks_intern(struct stack_table *table, uint32_t parent, struct frame frame)
{
    struct stack_node node = {frame, parent};
    uint64_t key = 0;
    uint32_t id = find_node(table, &node, &key);

    if (id || table->nodes.count == MAX_STACK_ENTRIES)
        return id;
    stacks_append(table, parent, frame);
    id = (uint32_t)table->nodes.count;
    if (!follows_parent(&node, id))
        MAP_INSERT(struct content_entry, &table->by_content, key)->id = id;
    return id;
}

uint32_t stacks_find(const struct stack_table *table, uint32_t parent, struct frame frame)
{
    uint64_t key;

    return find_node(table, &(struct stack_node){frame, parent}, &key);
}

void stacks_index(struct stack_table *table)
{
    for (uint32_t id = 1; id <= table->nodes.count; id++) {
        uint64_t key = 0;

        if (!find_node(table, stack_node(table, id), &key))
            MAP_INSERT(struct content_entry, &table->by_content, key)->id = id;
    }
}

static uint32_t copy_text(struct stack_table *to, const struct stack_table *from, uint32_t id)
{
    const char *text = stack_text(from, id);
    uint32_t copy = text ? stacks_intern_text(to, text) : 0;

    if (copy && stack_checksum(from, id))
        to->checksums.items[copy - 1] = stack_checksum(from, id);
    return copy;
}

uint32_t stacks_copy_frame(struct stack_table *to, uint32_t parent, const struct stack_table *from,
                           struct frame frame)
{
    frame.name = copy_text(to, from, frame.name);
    frame.file = copy_text(to, from, frame.file);
    return stacks_intern(to, parent, frame);
}

uint32_t stacks_copy(struct stack_table *to, const struct stack_table *from, uint32_t id)
{
    ARRAY(const struct stack_node *) path = {0};
    uint32_t copy = 0;

    for (const struct stack_node *node; (node = stack_node(from, id)); id = node->parent)
        ARRAY_PUSH(path, node);
    while (path.count) {
        copy = stacks_copy_frame(to, copy, from, path.items[--path.count]->frame);
        if (!copy)
            break;
    }
    free(path.items);
    return copy;
}

void put_stack_texts(struct buffer *buffer, const struct stack_table *table, size_t first,
                     size_t end)
{
    put_varint(buffer, first);
    for (size_t id = first; id < end; id++) {
        put_text(buffer, table->texts.texts.items[id - 1]);
        put_varint(buffer, table->checksums.items[id - 1]);
    }
}

void put_stack_nodes(struct buffer *buffer, const struct stack_table *table, size_t first,
                     size_t end)
{
    put_varint(buffer, first);
    for (size_t id = first; id < end; id++) {
        const struct stack_node *node = &table->nodes.items[id - 1];

        put_varint(buffer, node->parent ? id - node->parent : 0);
        put_varint(buffer, node->frame.kind);
        put_varint(buffer, node->frame.name);
        put_varint(buffer, node->frame.file);
        put_varint(buffer, node->frame.number);
    }
}

bool get_stack_texts(struct cursor *cursor, struct stack_table *table)
{
    uint64_t id = get_varint(cursor);

    if (!id || id > table->checksums.count + 1)
        return false;
    for (; cursor_has_more(cursor); id++) {
        char *text = get_text(cursor, MAX_NAME_SIZE);
        uint64_t checksum = get_varint(cursor);

        if (!cursor->failed && id > table->checksums.count) {
            if (stacks_intern_text(table, text) == id)
                table->checksums.items[id - 1] = checksum;
            else
                cursor_fail(cursor);
        }
        free(text);
    }
    return true;
}

bool get_stack_nodes(struct cursor *cursor, struct stack_table *table)
{
    uint64_t id = get_varint(cursor);

    if (!id || id > table->nodes.count + 1)
        return false;
    for (; cursor_has_more(cursor); id++) {
        uint64_t back = get_at_most(cursor, id - 1);
        struct stack_node node = {.parent = back ? (uint32_t)(id - back) : 0};

        node.frame.kind = get_u32(cursor);
        node.frame.name = get_u32(cursor);
        node.frame.file = get_u32(cursor);
        node.frame.number = get_varint(cursor);
        if (id > MAX_STACK_ENTRIES)
            cursor_fail(cursor);
        if (!cursor->failed && id > table->nodes.count)
            stacks_append(table, node.parent, node.frame);
    }
    return true;
}

void put_stack_table(struct buffer *buffer, const struct stack_table *table, size_t first_text,
                     size_t first_node)
{
    struct buffer part = {0};

    put_stack_texts(&part, table, first_text, table->checksums.count + 1);
    put_sized(buffer, part.bytes, part.size);
    part.size = 0;
    put_stack_nodes(&part, table, first_node, table->nodes.count + 1);
    put_sized(buffer, part.bytes, part.size);
    buffer_clear(&part);
}

void get_stack_table(struct cursor *cursor, struct stack_table *table)
{
    struct cursor texts = get_sized(cursor), nodes = get_sized(cursor);

    if (!get_stack_texts(&texts, table) || !get_stack_nodes(&nodes, table) || texts.failed ||
        nodes.failed)
        cursor_fail(cursor);
}

void stacks_clear(struct stack_table *table)
{
    free(table->nodes.items);
    free(table->checksums.items);
    names_clear(&table->texts);
    map_clear(&table->by_content);
    map_clear(&table->module_names);
    *table = (struct stack_table){0};
}
