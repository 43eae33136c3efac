/* list_events TRACE [SPACE-PREFIX]: prints blocks with their Python frames, operators and ranges,
 * and updates. Each is a line of JSON, but for the bytes of names, which are left as they are. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "trace/reader.h"

static void print_text(const char *text)
{
    putchar('"');
    for (; text && *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            printf("\\u%04x", *text);
        else
            putchar(*text);
    }
    putchar('"');
}

/* Innermost first. */
static void print_frames(const char *key, const struct stack_table *table, uint32_t id,
                         enum frame_kind kind)
{
    const char *separator = "";

    printf(", \"%s\": [", key);
    for (const struct stack_node *node; (node = stack_node(table, id)); id = node->parent) {
        if (node->frame.kind != kind)
            continue;
        printf("%s[", separator);
        print_text(stack_text(table, node->frame.name));
        putchar(',');
        print_text(stack_text(table, node->frame.file));
        printf(",%" PRIu64 "]", node->frame.number);
        separator = ",";
    }
    putchar(']');
}

static void print_event(const struct event *event, const char *prefix)
{
    const struct replayed_process *process = event->process;
    const struct block *block = &event->made;
    bool is_block = event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE;
    const char *space = is_block ? process->ledger.spaces.items[block->space].name : NULL;

    if (is_block ? strncmp(space, prefix, strlen(prefix)) != 0 : event->kind != EVENT_UPDATE)
        return;
    printf("{\"process\": %u, \"thread\": %u, \"rounds\": %" PRIu64 ", \"space\": ",
           process->ledger.number, event->thread, process->ledger.updates.iterations);
    print_text(space);
    if (is_block) {
        printf(", \"size\": %" PRIu64, block->size);
        print_frames("python", &process->stacks, block->origin.stack, FRAME_PYTHON);
        print_frames("operators", &process->stacks, block->origin.stack, FRAME_OPERATOR);
        print_frames("ranges", &process->stacks, block->origin.range, FRAME_RANGE);
    }
    puts("}");
}

int main(int argc, char **argv)
{
    struct frame_index index = {0};
    struct event event;
    int fd = argc > 1 ? open(argv[1], O_RDONLY) : -1;

    if (fd < 0 || frame_index_add(&index, fd))
        return 1;
    frame_index_order(&index);

    struct trace_reader *reader = trace_reader_open(&index);
    while (trace_reader_next(reader, &event))
        print_event(&event, argc > 2 ? argv[2] : "");
    trace_reader_close(reader);
    return 0;
}
