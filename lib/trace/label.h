/* A label is the skippable zstd frame in front of each frame of events. It lets a reader put the
 * ring's frames in order without decompressing them, and find the next one after damage. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/trace_signature.h"

#define LABEL_SIZE 52

/* A filler is a skippable zstd frame that covers unused bytes in the ring. This is its header's
 * size. */
#define FILLER_SIZE 8

enum label_flag {
    LABEL_CHECKPOINT = 1, /* this frame opens a segment: a checkpoint and the events after it */
    LABEL_MAY_END = 2,    /* a trace that ends with this frame is complete */
    LABEL_OVERSIZE = 4,   /* the ring has outgrown its limit */
};

struct label {
    uint16_t version, flags;
    uint32_t frame_size;
    uint64_t job_id;
    uint64_t sequence;
    uint64_t first_kept; /* the oldest frame that is still part of the ring */
};

void label_encode(const struct label *label, uint8_t bytes[LABEL_SIZE]);
bool label_decode(const uint8_t bytes[LABEL_SIZE], struct label *label);

/* `gap` includes the filler's own header. */
void filler_encode(uint64_t gap, uint8_t bytes[FILLER_SIZE]);
bool filler_decode(const uint8_t bytes[FILLER_SIZE], uint64_t *gap);
