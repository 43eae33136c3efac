#include "trace/index.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/sorting.h"
#include "trace/format.h"

#define SEARCH_WINDOW (64 << 10)

/* A file with no label this near its start is not a trace. The distance allows for a damaged first
 * frame. */
#define FIRST_LABEL_WITHIN MAX_FRAME_SIZE

static bool label_at(int fd, uint64_t offset, struct label *label)
{
    uint8_t bytes[LABEL_SIZE];
    return read_at(fd, bytes, sizeof(bytes), offset) == sizeof(bytes) && label_decode(bytes, label);
}

static bool filler_at(int fd, uint64_t offset, uint64_t *gap)
{
    uint8_t bytes[FILLER_SIZE];
    return read_at(fd, bytes, sizeof(bytes), offset) == sizeof(bytes) && filler_decode(bytes, gap);
}

/* A filler has no checksum, so it is trusted only if something valid follows it. */
static bool valid_filler_at(int fd, uint64_t offset, uint64_t size, uint64_t *gap)
{
    struct label label;
    uint64_t next_gap;

    return filler_at(fd, offset, gap) &&
           (offset + *gap == size || label_at(fd, offset + *gap, &label) ||
            filler_at(fd, offset + *gap, &next_gap));
}

/* The offset of the first label in [offset, end), or `end`. */
static uint64_t search_label(int fd, uint64_t offset, uint64_t end)
{
    uint8_t window[SEARCH_WINDOW];
    struct label label;

    for (; offset < end; offset += sizeof(window) - LABEL_SIZE + 1) {
        size_t size = read_at(fd, window, sizeof(window), offset);

        for (const uint8_t *at = window;; at++) {
            size_t left = size - (size_t)(at - window);

            at = memmem(at, left, LABEL_SIGNATURE, LABEL_SIGNATURE_SIZE);
            if (!at || (size_t)(at - window) + LABEL_SIZE > size)
                break;
            if (label_decode(at, &label))
                return offset + (uint64_t)(at - window);
        }
    }
    return end;
}

static char *describe_foreign(int fd, uint64_t size)
{
    uint8_t start[LABEL_SIGNATURE_SIZE];
    size_t count = read_at(fd, start, sizeof(start), 0);

    if (!size)
        return must_strdup("the file is empty. If you copied the trace, copy it again, with its "
                           ".live folder if it has one");
    if (count && memcmp(start, LABEL_SIGNATURE, count) == 0)
        return must_strdup(
            "the trace is cut short or damaged at its very start. If you copied it, copy it again");
    if (count >= 4 && memcmp(start, "\x28\xB5\x2F\xFD", 4) == 0)
        return must_strdup("this is a zstd file, but not a memtrace trace. Give the file that "
                           "memtrace wrote, without unpacking or recompressing it");
    return must_strdup(
        "this is not a memtrace trace. Give the .zst file that memtrace wrote, or its folder");
}

static void add_frame(struct frame_index *index, int fd, const struct label *label, uint64_t offset,
                      uint64_t size)
{
    if (!index->has_job) {
        index->has_job = true;
        index->job_id = label->job_id;
    }
    if (label->job_id != index->job_id) {
        index->stray_bytes += LABEL_SIZE + label->frame_size;
        return;
    }
    if (label->first_kept > index->first_kept)
        index->first_kept = label->first_kept;
    if (offset + LABEL_SIZE + label->frame_size > size) {
        index->stray_bytes += size - offset;
        return;
    }
    ARRAY_PUSH(index->frames, (struct indexed_frame){label->sequence, offset + LABEL_SIZE,
                                                     label->frame_size, label->flags, fd});
}

char *frame_index_add(struct frame_index *index, int fd)
{
    uint64_t size = file_size(fd), gap;
    uint64_t near = size < FIRST_LABEL_WITHIN ? size : FIRST_LABEL_WITHIN;
    struct label label;

    ARRAY_PUSH(index->fds, fd);
    if (search_label(fd, 0, near) >= near)
        return describe_foreign(fd, size);
    for (uint64_t offset = 0; offset < size;) {
        if (label_at(fd, offset, &label)) {
            if (label.version > TRACE_VERSION)
                return must_format("the trace has format version %u, and this memtrace reads up to "
                                   "version %d. Read it with a newer memtrace",
                                   label.version, TRACE_VERSION);
            add_frame(index, fd, &label, offset, size);
            offset += LABEL_SIZE + (uint64_t)label.frame_size;
        } else if (valid_filler_at(fd, offset, size, &gap)) {
            offset += gap;
        } else {
            uint64_t next = search_label(fd, offset + 1, size);
            index->stray_bytes += next - offset;
            offset = next;
        }
    }
    return NULL;
}

static void keep_frames(struct frame_index *index, uint64_t first, uint64_t end)
{
    size_t kept = 0;

    for (size_t i = 0; i < index->frames.count; i++) {
        struct indexed_frame frame = index->frames.items[i];
        if (frame.sequence >= first && frame.sequence < end)
            index->frames.items[kept++] = frame;
    }
    index->frames.count = kept;
}

void frame_index_cut(struct frame_index *index, uint64_t sequence)
{
    keep_frames(index, 0, sequence);
    if (index->first_kept > sequence)
        index->first_kept = sequence;
}

static int by_sequence(const void *left, const void *right)
{
    const struct indexed_frame *a = left, *b = right;
    return compare_numbers(a->sequence, b->sequence);
}

/* An interrupted write may have overwritten more of the oldest segment than any label says. Reading
 * then starts at the next checkpoint. */
static void skip_broken_segment(struct frame_index *index)
{
    if (index->frames.items[0].sequence == index->first_kept)
        return;
    for (size_t i = 0; i < index->frames.count; i++) {
        if (index->frames.items[i].flags & LABEL_CHECKPOINT) {
            index->first_kept = index->frames.items[i].sequence;
            keep_frames(index, index->first_kept, UINT64_MAX);
            return;
        }
    }
}

void frame_index_order(struct frame_index *index)
{
    keep_frames(index, index->first_kept, UINT64_MAX);
    if (!index->frames.count)
        return;
    qsort(index->frames.items, index->frames.count, sizeof(struct indexed_frame), by_sequence);
    if (index->unfinished && index->first_kept)
        skip_broken_segment(index);
}

void frame_index_clear(struct frame_index *index)
{
    for (size_t i = 0; i < index->fds.count; i++)
        close(index->fds.items[i]);
    free(index->fds.items);
    free(index->frames.items);
    *index = (struct frame_index){0};
}
