#include "trace/feed.h"

#include "base/files.h"

struct feed feed_open(const struct frame_index *index)
{
    return (struct feed){
        .index = index,
        .expected_sequence = index->first_kept,
        .decompressor = frame_decompressor(),
    };
}

void feed_close(struct feed *feed)
{
    buffer_clear(&feed->frame);
    buffer_clear(&feed->payload);
    ZSTD_freeDCtx(feed->decompressor);
}

static void update_meter(const struct feed *feed)
{
    if (!feed->meter)
        return;
    feed->meter->passes += feed->next_frame == 0;
    feed->meter->percent = (unsigned)(100 * feed->next_frame / feed->index->frames.count);
}

static bool read_frame(struct feed *feed, const struct indexed_frame *frame)
{
    buffer_reserve(&feed->frame, frame->size + 1);
    feed->frame.size = read_at(frame->fd, feed->frame.bytes, frame->size, frame->offset);
    return feed->frame.size == frame->size &&
           frame_decompress(feed->decompressor, feed->frame.bytes, frame->size, MAX_FRAME_SIZE,
                            &feed->payload);
}

/* One flipped bit can make a frame claim a huge size, so such a claim loses only this frame and
 * does not stop the reading. */
static bool claims_too_much(const struct buffer *frame)
{
    unsigned long long claimed = ZSTD_getFrameContentSize(frame->bytes, frame->size);

    return claimed > MAX_FRAME_SIZE && claimed < ZSTD_CONTENTSIZE_ERROR;
}

static struct payload open_payload(const struct buffer *bytes)
{
    struct payload payload = {.sections = cursor_over(bytes->bytes, bytes->size)};

    payload.start_us = get_at_most(&payload.sections, INT64_MAX);
    payload.job_record = get_sized(&payload.sections);
    return payload;
}

bool feed_take(struct feed *feed, struct losses *losses, struct payload *payload)
{
    update_meter(feed);

    const struct indexed_frame *frame = &feed->index->frames.items[feed->next_frame++];
    if (frame->sequence < feed->expected_sequence) {
        losses->stray_bytes += LABEL_SIZE + frame->size;
        return false;
    }
    if (frame->size > ZSTD_compressBound(MAX_FRAME_SIZE)) {
        losses->limit_passed = "the size of one compressed piece";
        feed_stop(feed);
        return false;
    }

    bool is_valid = read_frame(feed, frame);
    if (!is_valid && !feed_has_more(feed) && feed->index->still_growing)
        return false;
    losses->missing_frames += frame->sequence - feed->expected_sequence + !is_valid;
    losses->oversize |= (frame->flags & LABEL_OVERSIZE) != 0;
    feed->expected_sequence = frame->sequence + 1;
    feed->may_end = frame->flags & LABEL_MAY_END;
    if (is_valid)
        *payload = open_payload(&feed->payload);
    else
        losses->frame_too_large |= claims_too_much(&feed->frame);
    return is_valid;
}

bool feed_would_be_whole(const struct frame_index *index)
{
    struct feed feed = feed_open(index);
    bool whole = index->frames.count > 0;

    for (size_t i = 0; whole && i < index->frames.count; i++) {
        const struct indexed_frame *frame = &index->frames.items[i];

        whole = frame->sequence == index->first_kept + i && read_frame(&feed, frame);
    }
    feed_close(&feed);
    return whole;
}

struct stored_section get_section(struct cursor *sections)
{
    struct stored_section section = {.process = get_varint(sections)};

    section.position = get_varint(sections);
    for (uint64_t i = 0, count = get_varint(sections); i < count && !sections->failed; i++) {
        struct cursor column = get_sized(sections);
        if (i < COLUMN_COUNT)
            section.columns[i] = column;
    }
    return section;
}
