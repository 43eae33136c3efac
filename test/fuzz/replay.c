/* Runs a fuzz target on the files that are named, with no fuzzer. Prints how many it ran. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        int fd = open(argv[i], O_RDONLY);

        if (fd < 0)
            return 2;

        size_t size = file_size(fd);
        uint8_t *data = must_calloc(size, 1);
        LLVMFuzzerTestOneInput(data, read_at(fd, data, size, 0));
        free(data);
        close(fd);
    }
    printf("%d\n", argc - 1);
    return 0;
}
