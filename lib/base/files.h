/* Helpers for file descriptors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the bytes read, which are fewer only at the end of the file or on an error. */
size_t read_at(int fd, void *bytes, size_t size, uint64_t offset);

/* Returns false and sets errno on an error. */
bool write_at(int fd, const void *bytes, size_t size, uint64_t offset);

/* Returns 0 on an error. */
uint64_t file_size(int fd);

/* Raises the limit on open files to its hard maximum. */
void allow_many_files(void);
