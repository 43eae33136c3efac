/* Checksummed zstd frames. */
#pragma once

#include <zstd.h>

#include "base/bytes.h"

/* For a part of a frame under this size, separate entropy tables cost more than they save. */
#define SMALLEST_PART 1024

ZSTD_CCtx *frame_compressor(int level);
ZSTD_DCtx *frame_decompressor(void);

/* Appends one frame to `out`. The parts end at the offsets in `ends`, the last of which is the size
 * of the whole. Each part gets entropy tables of its own. */
void frame_compress(ZSTD_CCtx *compressor, const uint8_t *bytes, const size_t *ends, size_t parts,
                    struct buffer *out);

/* Replaces the contents of `out`. Returns false if the frame is damaged or exceeds `limit`. */
bool frame_decompress(ZSTD_DCtx *decompressor, const uint8_t *frame, size_t size, size_t limit,
                      struct buffer *out);
