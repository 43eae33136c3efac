/* list_labels TRACE: prints each tensor with the last label that it had, each failure, and at the
 * end of a process its peaks, modules and mapped parameters. Each is a line of JSON. With a second
 * argument, it leaves out the tensors that were in no peak. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/recover.h"
#include "trace/labels.h"

static bool lists_all;

static void print_text(const char *key, const char *text)
{
    printf(text ? ", \"%s\": \"" : ", \"%s\": null", key);
    for (const char *at = text; at && *at; at++)
        printf((unsigned char)*at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    if (text)
        putchar('"');
}

static void begin_line(const char *kind, const struct replayed_process *process)
{
    printf("{\"kind\": \"%s\", \"process\": %u", kind, process->ledger.number);
}

static const char *innermost_operator(const struct stack_table *stacks, uint32_t id)
{
    const struct stack_node *node = stack_node(stacks, id);

    return node && node->frame.kind == FRAME_OPERATOR ? stack_text(stacks, node->frame.name) : NULL;
}

/* `peak_last_block` is that of the peak that the tensors belong to, or 0. */
static void print_tensors(const char *kind, const struct replayed_process *process,
                          struct holder tensors)
{
    const char *space = process->ledger.spaces.items[tensors.space].name;
    struct block_label label = label_of(&process->stacks, tensors.origin.label);

    if (*space != 't')
        return;
    begin_line(kind, process);
    print_text("space", space);
    print_text("dtype", label.dtype);
    print_text("op", innermost_operator(&process->stacks, tensors.origin.stack));
    printf(label.shape ? ", \"shape\": [%s]" : ", \"shape\": null", label.shape);
    printf(", \"phase\": %u, \"module\": %u, \"role\": %u, \"count\": %" PRIu64
           ", \"bytes\": %" PRIu64 ", \"peak\": %" PRIu64 "}\n",
           label.phase, label.module, label.role, tensors.blocks.count, tensors.blocks.bytes,
           tensors.peak_last_block);
}

static void print_block(const char *kind, const struct replayed_process *process,
                        const struct block *block)
{
    uint64_t peak = process->ledger.spaces.items[block->space].peak.last_block;
    struct holder tensors = {
        block->origin, {1, block->size}, block->id <= peak ? peak : 0, .space = block->space};

    if (lists_all || block->id <= peak)
        print_tensors(kind, process, tensors);
}

static void print_holders(const struct replayed_process *process)
{
    for (size_t i = 0; i < process->holders.list.count; i++)
        print_tensors("tensor", process, process->holders.list.items[i]);
}

static void print_modules(const struct replayed_process *process)
{
    for (uint32_t id = 1; id <= process->stacks.nodes.count; id++) {
        const struct stack_node *node = stack_node(&process->stacks, id);
        uint32_t serial = label_of(&process->stacks, node->parent).module;
        struct module_name name = module_name_of(&process->stacks, serial);

        if (node->frame.kind != FRAME_MODULE_NAME)
            continue;
        begin_line("module", process);
        print_text("path", name.path);
        print_text("class", name.class_name);
        printf(", \"serial\": %u, \"outermost\": %u}\n", serial, name.outermost);
    }
}

static void print_space(const struct replayed_process *process, uint16_t index)
{
    const struct space *space = &process->ledger.spaces.items[index];
    struct mapped_shares mapped = mapped_parameters_of(&process->ledger, index);

    begin_line("space", process);
    print_text("space", space->name);
    printf(", \"peak\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"wrapped\": %d, \"blocks_known\": %d"
           ", \"frames\": %zu, \"mapped\": [",
           space->peak.last_block, space->peak.bytes, process->wrapped, process->blocks_known,
           process->stacks.nodes.count);
    for (size_t i = 0; i < mapped.list.count; i++)
        printf("%s[%u, %" PRIu64 "]", i ? ", " : "", mapped.list.items[i].module,
               mapped.list.items[i].bytes);
    puts("]}");
    free(mapped.list.items);
}

static void print_end(const struct replayed_process *process)
{
    if (!process->blocks_known)
        print_holders(process);
    FOR_EACH_LIVE(block, &process->blocks)
        print_block("tensor", process, block);
    print_modules(process);
    for (size_t i = 0; i < process->ledger.spaces.count; i++)
        print_space(process, (uint16_t)i);
}

int main(int argc, char **argv)
{
    char *error;
    struct trace_reader *reader = argc > 1 ? trace_open(argv[1], &error) : NULL;
    struct event event;

    if (!reader)
        return 1;
    lists_all = argc == 2;
    while (trace_reader_next(reader, &event)) {
        if (event.kind == EVENT_FREE)
            print_block("tensor", event.process, &event.freed);
        else if (event.kind == EVENT_FAILURE)
            print_block("failure", event.process, &event.made);
        else if (event.kind == EVENT_RELABEL && lists_all)
            print_block("relabel", event.process, &event.freed);
        else if (event.kind == EVENT_RESUME)
            print_holders(event.process);
        else if (event.kind == EVENT_PROCESS_END)
            print_end(event.process);
    }
    trace_reader_close(reader);
    return 0;
}
