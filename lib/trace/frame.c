#include "trace/frame.h"

#include "base/memory.h"

#define DESCRIPTOR_OFFSET 4
#define DESCRIPTOR_HAS_CHECKSUM 4
#define LEAST_SAMPLE_SIZE (64 << 10)

ZSTD_CCtx *frame_compressor(int level)
{
    ZSTD_CCtx *compressor = ZSTD_createCCtx();

    if (!compressor)
        out_of_memory();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    return compressor;
}

ZSTD_DCtx *frame_decompressor(void)
{
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();

    if (!decompressor)
        out_of_memory();
    return decompressor;
}

/* Tunes the compressor for the next frame, which is usually like the last. In data that hardly
 * repeats, looking for short matches takes a third of the time and saves next to nothing. A
 * parameter of 0 means the level's default. */
static void prepare_for_more(ZSTD_CCtx *compressor, size_t size, size_t compressed_size)
{
    bool is_erratic = size >= LEAST_SAMPLE_SIZE && compressed_size > size / 5 * 2;

    ZSTD_CCtx_setParameter(compressor, ZSTD_c_minMatch, is_erratic ? 7 : 0);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, is_erratic ? 10 : 0);
}

void frame_compress(ZSTD_CCtx *compressor, const uint8_t *bytes, const size_t *ends, size_t parts,
                    struct buffer *out)
{
    ZSTD_inBuffer input = {.src = bytes};
    size_t start = out->size;

    ZSTD_CCtx_setPledgedSrcSize(compressor, ends[parts - 1]);
    for (size_t part = 0; part < parts; part++) {
        ZSTD_EndDirective directive = part + 1 < parts ? ZSTD_e_flush : ZSTD_e_end;

        input.size = ends[part];
        for (size_t left = 1; left;) {
            buffer_reserve(out, ZSTD_CStreamOutSize());

            ZSTD_outBuffer output = {out->bytes, out->capacity, out->size};
            left = ZSTD_compressStream2(compressor, &output, &input, directive);
            if (ZSTD_isError(left))
                out_of_memory(); /* nothing else can fail here */
            out->size = output.pos;
        }
    }
    prepare_for_more(compressor, input.size, out->size - start);
}

bool frame_decompress(ZSTD_DCtx *decompressor, const uint8_t *frame, size_t size, size_t limit,
                      struct buffer *out)
{
    unsigned long long content = ZSTD_getFrameContentSize(frame, size);

    /* zstd reports a bad header, or an unknown size, as a huge one. */
    if (!content || content > limit || !(frame[DESCRIPTOR_OFFSET] & DESCRIPTOR_HAS_CHECKSUM))
        return false;
    out->size = 0;
    buffer_reserve(out, content);
    if (ZSTD_decompressDCtx(decompressor, out->bytes, content, frame, size) != content)
        return false;
    out->size = content;
    return true;
}
