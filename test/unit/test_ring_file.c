/* After every write, the ring on disk is whole: no stray byte, no missing frame, and its latest
 * whole checkpoint still there. */
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "trace/index.h"
#include "trace/ring_file.h"

#define LIMIT 4096

struct shape {
    uint64_t largest_frame, frames_in_checkpoint, frames_in_segment;
};

static void assert_whole(const struct ring_file *ring, uint64_t last_checkpoint)
{
    struct frame_index index = {0};

    assert_null(frame_index_add(&index, dup(ring->fd)));
    frame_index_order(&index);
    assert_int_equal(index.stray_bytes, 0);
    assert_in_range(index.first_kept, 0, last_checkpoint);
    assert_int_equal(index.frames.count, ring->next_sequence - index.first_kept);
    assert_true(index.frames.items[0].flags & LABEL_CHECKPOINT);
    for (size_t i = 0; i < index.frames.count; i++) {
        struct indexed_frame frame = index.frames.items[i];
        uint8_t last;

        assert_int_equal(frame.sequence, index.first_kept + i);
        assert_int_equal(read_at(ring->fd, &last, 1, frame.offset + frame.size - 1), 1);
        assert_int_equal(last, frame.sequence % 251);
    }
    frame_index_clear(&index);
}

static void append(struct ring_file *ring, uint64_t size, uint16_t flags)
{
    struct buffer labelled = {0};

    for (uint64_t i = 0; i < LABEL_SIZE + size; i++)
        put_bytes(&labelled, &(uint8_t){(uint8_t)(ring->next_sequence % 251)}, 1);
    assert_true(ring_file_append(ring, &labelled, flags));
    buffer_clear(&labelled);
}

/* Returns the largest size that the file had. */
static uint64_t fill(uint64_t seed, struct shape shape, bool *oversize)
{
    struct ring_file ring = {.fd = memfd_create("ring", 0), .limit = LIMIT};
    uint64_t largest = 0, last_checkpoint = 0;

    for (int segment = 0; segment < 60; segment++) {
        uint64_t start = ring.next_sequence,
                 parts = 1 + random_below(&seed, shape.frames_in_checkpoint);
        uint64_t count = parts + random_below(&seed, shape.frames_in_segment);

        for (uint64_t i = 0; i < count; i++) {
            append(&ring, 1 + random_below(&seed, shape.largest_frame), i ? 0 : LABEL_CHECKPOINT);
            assert_whole(&ring, last_checkpoint);
            if (i + 1 == parts) {
                ring_file_close_checkpoint(&ring);
                last_checkpoint = start;
            }
            if (file_size(ring.fd) > largest)
                largest = file_size(ring.fd);
        }
    }
    *oversize = ring.oversize;
    close(ring.fd);
    ring_file_clear(&ring);
    return largest;
}

static void small_segments_stay_within_the_limit(void **state)
{
    bool oversize;

    (void)state;
    for (uint64_t seed = 0; seed < 10; seed++) {
        /* With frames of almost one size, a gap is often too small for a cover. */
        struct shape shape = {seed % 2 ? 12 : 200, 2, 8};

        assert_in_range(fill(seed, shape, &oversize), LIMIT - 300, LIMIT);
        assert_false(oversize);
    }
}

static void large_segments_outgrow_it_by_no_more_than_they_need(void **state)
{
    struct shape shape = {900, 5, 6};
    uint64_t most_protected = (5 + 6 + 5) * (uint64_t)(900 + LABEL_SIZE);
    bool oversize;

    (void)state;
    for (uint64_t seed = 0; seed < 10; seed++) {
        assert_in_range(fill(seed, shape, &oversize), LIMIT + 1, most_protected);
        assert_true(oversize);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_segments_stay_within_the_limit),
        cmocka_unit_test(large_segments_outgrow_it_by_no_more_than_they_need),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
