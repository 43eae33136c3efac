/* Fuzzes the trace decoder, and the report behind it.
 *
 * The first byte holds the report's options. With its top bit set, the rest is the file. Otherwise
 * the rest is frames: flags, sequence, first kept, and sized content. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "fuzz.h"
#include "trace/format.h"
#include "trace/label.h"

static void pack_frames(struct cursor input, struct buffer *file)
{
    while (cursor_has_more(&input)) {
        struct label label = {.version = TRACE_VERSION, .flags = (uint16_t)get_varint(&input)};
        size_t start = file->size;

        label.sequence = get_varint(&input);
        label.first_kept = get_varint(&input);
        put_bytes(file, (uint8_t[LABEL_SIZE]){0}, LABEL_SIZE);
        append_frame(get_sized(&input), file);
        label.frame_size = (uint32_t)(file->size - start - LABEL_SIZE);
        label_encode(&label, file->bytes + start);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer file = {0};

    if (!size)
        return 0;
    if (data[0] & 0x80)
        put_bytes(&file, data + 1, size - 1);
    else
        pack_frames(cursor_over(data + 1, size - 1), &file);

    char *path = must_format("%s/trace.zst", scratch_folder());
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    if (fd < 0 || !write_at(fd, file.bytes, file.size, 0) || ftruncate(fd, (off_t)file.size) != 0)
        abort();
    close(fd);
    report_on(path, data[0]);
    free(path);
    buffer_clear(&file);
    return 0;
}
