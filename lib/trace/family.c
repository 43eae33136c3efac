#include "trace/family.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "base/bytes.h"
#include "base/secrets.h"

/* Numbers are capped so that adding a few of them cannot overflow. */
#define LARGEST_NUMBER (UINT64_MAX >> 8)

const char *untraced_program(const struct untraced_process *process)
{
    const char *slash = strrchr(process->command, '/');

    return slash && slash[1] ? slash + 1 : process->command;
}

struct phrase untraced_title(const struct untraced_process *process)
{
    const char *name = *process->command ? untraced_program(process) : "A program";

    return process->pid ? phrase_format("%.40s (pid %u)", name, process->pid)
                        : phrase_format("A command started by system() or popen()");
}

const struct untraced_process *untraced_with(const struct job_family *family, uint64_t pid)
{
    for (size_t i = 0; i < family->untraced.count; i++) {
        if (family->untraced.items[i].pid == pid)
            return &family->untraced.items[i];
    }
    return NULL;
}

void untraced_set_command(struct untraced_process *process, char *words, size_t size)
{
    size = size ? least_of(mask_command(words, size), MAX_UNTRACED_COMMAND - 1) : 0;
    memset(process->command, 0, sizeof(process->command));
    if (size)
        memcpy(process->command, words, size);
    process->command_size = size + (size && words[size - 1]);
}

static void put_untraced_row(struct buffer *buffer, const struct untraced_process *process)
{
    put_varint(buffer, process->pid);
    put_varint(buffer, process->ppid);
    put_varint(buffer, process->flags);
    put_varint(buffer, process->start_us);
    put_varint(buffer, process->end_us);
    put_varint(buffer, least_of(process->peak_bytes, LARGEST_NUMBER));
    put_sized(buffer, process->command, process->command_size);
}

static struct untraced_process get_untraced(struct cursor *cursor)
{
    struct untraced_process process = {0};
    char words[MAX_UNTRACED_COMMAND];

    process.pid = get_u32(cursor);
    process.ppid = get_u32(cursor);
    process.flags = get_u32(cursor);
    process.start_us = get_varint(cursor);
    process.end_us = most_of(get_varint(cursor), process.start_us);
    process.peak_bytes = get_at_most(cursor, LARGEST_NUMBER);

    struct cursor command = get_sized(cursor);
    size_t size = least_of(cursor_left(&command), sizeof(words));
    if (size)
        memcpy(words, command.at, size);
    untraced_set_command(&process, words, size);
    return process;
}

static void put_claim(struct buffer *buffer, const struct rank_claim *claim)
{
    put_varint(buffer, claim->number);
    put_varint(buffer, claim->pid);
    put_varint(buffer, (uint64_t)(claim->first_rank + 1));
    for (size_t i = 0; i < RANK_VARIABLES; i++)
        put_varint(buffer, least_of(claim->variables.values_plus_1[i], MOST_CLAIMED_RANKS));
    put_varint(buffer, claim->variables.set_by_itself);
    put_varint(buffer, claim->variables.hands_out_ranks);
}

static struct rank_claim get_claim(struct cursor *cursor)
{
    struct rank_claim claim = {0};

    claim.number = get_u32(cursor);
    claim.pid = get_u32(cursor);
    claim.first_rank = (int64_t)get_u32(cursor) - 1;
    for (size_t i = 0; i < RANK_VARIABLES; i++)
        claim.variables.values_plus_1[i] = (uint32_t)get_at_most(cursor, MOST_CLAIMED_RANKS);
    claim.variables.set_by_itself = get_u32(cursor);
    claim.variables.hands_out_ranks = get_u32(cursor);
    return claim;
}

/* Each row starts with its size, so that later versions can add fields. */
static void put_row(struct buffer *buffer, struct buffer *row)
{
    put_sized(buffer, row->bytes, row->size);
    row->size = 0;
}

void put_job_family(struct buffer *buffer, const struct job_family *family)
{
    struct buffer row = {0};

    put_varint(buffer, family->was_unwatched + 2U * family->lost_collector);
    put_varint(buffer, least_of(family->possible_pss, LARGEST_NUMBER));
    put_varint(buffer, least_of(family->untraced_count, LARGEST_NUMBER));
    put_varint(buffer, family->untraced.count);
    for (size_t i = 0; i < family->untraced.count; i++) {
        put_untraced_row(&row, &family->untraced.items[i]);
        put_row(buffer, &row);
    }
    put_varint(buffer, family->claims.count);
    for (size_t i = 0; i < family->claims.count; i++) {
        put_claim(&row, &family->claims.items[i]);
        put_row(buffer, &row);
    }
    buffer_clear(&row);
}

void get_job_family(struct cursor *cursor, struct job_family *family)
{
    uint64_t flags = get_varint(cursor);
    struct job_family read = {
        .is_known = true, .was_unwatched = flags & 1, .lost_collector = flags & 2};

    read.possible_pss = get_at_most(cursor, LARGEST_NUMBER);
    read.untraced_count = get_at_most(cursor, LARGEST_NUMBER);
    for (uint64_t left = get_at_most(cursor, MAX_UNTRACED); left && !cursor->failed; left--) {
        struct cursor row = get_sized(cursor);

        ARRAY_PUSH(read.untraced, get_untraced(&row));
        if (row.failed)
            cursor_fail(cursor);
    }
    for (uint64_t left = get_at_most(cursor, MAX_RANK_CLAIMS); left && !cursor->failed; left--) {
        struct cursor row = get_sized(cursor);

        ARRAY_PUSH(read.claims, get_claim(&row));
        if (row.failed)
            cursor_fail(cursor);
    }
    raise_to(&read.untraced_count, read.untraced.count);
    job_family_clear(cursor->failed ? &read : family);
    if (!cursor->failed)
        *family = read;
}

void job_family_clear(struct job_family *family)
{
    free(family->untraced.items);
    free(family->claims.items);
    *family = (struct job_family){0};
}
