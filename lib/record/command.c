#include "record/command.h"

#include <errno.h>
#include <string.h>

#include "base/secrets.h"
#include "spool/system.h"

/* The header is part of a file, so secrets are masked in this buffer before the words are copied
 * there. */
static char words[SPOOL_COMMAND_SIZE];

void record_command(struct spool_process *header)
{
    size_t size = sys_read_file("/proc/self/cmdline", words, sizeof(words));

    if (!size && program_invocation_name) {
        size = strnlen(program_invocation_name, sizeof(words));
        memcpy(words, program_invocation_name, size);
    }
    header->command_size = mask_command(words, size);
    memcpy(header->command, words, header->command_size);
}
