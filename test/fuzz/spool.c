/* Fuzzes the recovery of a spool: its reader, its journal and the collector behind them.
 *
 * The first byte holds the report's options. The rest is pieces of files: which file, an offset and
 * sized bytes. A piece of the journal is one entry's content, and its offset is ignored. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "fuzz.h"
#include "spool/layout.h"

#define LARGEST_FILE (SPOOL_HEADER_SIZE + 8 * SPOOL_CHUNK_SIZE)

enum {
    JOB,
    JOURNAL,
    FILES = 5
};

static const char *const names[FILES] = {JOB_NAME, JOURNAL_NAME, PROCESS_PREFIX "1",
                                         PROCESS_PREFIX "2", PROCESS_PREFIX "3"};
static int files[FILES];
static char *trace;

/* The pointer names the .live folder itself as the spool. */
static void make_files(void)
{
    trace = must_format("%s/trace.zst", scratch_folder());

    char *live = must_format("%s" LIVE_SUFFIX, trace);
    int folder = mkdir(live, 0700) == 0 ? open(live, O_RDONLY) : -1;
    int pointer = openat(folder, POINTER_NAME, O_WRONLY | O_CREAT, 0600);

    if (!write_at(pointer, ".\n", 2, 0))
        abort();
    for (int i = 0; i < FILES; i++)
        files[i] = openat(folder, names[i], O_WRONLY | O_CREAT, 0600);
    free(live);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer journal = {0};

    if (!size)
        return 0;
    if (!trace)
        make_files();
    for (int i = 0; i < FILES; i++) {
        if (ftruncate(files[i], 0) != 0)
            abort();
    }
    for (struct cursor input = cursor_over(data + 1, size - 1); cursor_has_more(&input);) {
        uint64_t file = get_varint(&input) % FILES;
        uint64_t offset = get_varint(&input) % LARGEST_FILE;
        struct cursor piece = get_sized(&input);

        if (file == JOURNAL)
            append_frame(piece, &journal);
        else
            write_at(files[file], piece.at, (size_t)(piece.end - piece.at), offset);
    }
    write_at(files[JOURNAL], journal.bytes, journal.size, 0);
    buffer_clear(&journal);
    report_on(trace, data[0]);
    return 0;
}
