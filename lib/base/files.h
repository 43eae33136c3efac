/* Open files: whole reads and writes, and how many there may be. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the bytes read, which are fewer only at the end of the file or on an error. */
size_t read_at(int fd, void *bytes, size_t size, uint64_t offset);

/* Returns false and leaves errno on an error. */
bool write_at(int fd, const void *bytes, size_t size, uint64_t offset);

/* 0 on an error. */
uint64_t file_size(int fd);

/* Raises the limit on descriptors as far as it goes. */
void allow_many_files(void);
