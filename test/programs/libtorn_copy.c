/* Preloaded, it spoils the first file that sendfile() copies, as a writer that overtook it would:
 * 16 bytes at the offset TEAR_AT become zeros. */
#include <stdbool.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t sendfile(int to, int from, off_t *offset, size_t count)
{
    static const char zeros[16];
    static bool has_torn;
    const char *at = getenv("TEAR_AT");
    ssize_t copied = syscall(SYS_sendfile, to, from, offset, count);

    if (copied == 0 && at && !has_torn)
        has_torn = pwrite(to, zeros, sizeof(zeros), strtol(at, NULL, 10)) > 0;
    return copied;
}
