/* The kernel's text files, which have a name and a number on each line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct proc_field {
    const char *name; /* with the colon or the blank that follows it */
    uint64_t *sum;    /* each such line's number is added to it; kB become bytes */
};

/* Closes the file, which may be NULL. Returns whether it had the first field. */
bool read_fields(FILE *file, const struct proc_field *fields, size_t count);

/* NULL on an error. */
__attribute__((format(printf, 1, 2))) FILE *open_formatted(const char *format, ...);
