/* Each family of hooks looks up its real functions at its first call, or when the library is loaded
 * if that is sooner. A later lookup could wait for the loader's lock in a signal handler, in a
 * vfork child, or in a thread that a dlopen() is waiting for. Repeating these is harmless. */
#pragma once

void prepare_exit_hooks(void);
void prepare_exec_hooks(void);
void prepare_wait_hooks(void);
void prepare_mmap_hooks(void);
void prepare_operator_hooks(void);
void prepare_jemalloc_hooks(void);
