/* Each family of hooks looks up its real functions at its first call, or before the first
 * constructor runs if that is sooner. A later lookup could deadlock on the loader's lock: in a
 * signal handler, in a vfork child, or in a thread that a dlopen() is waiting for. Repeating these
 * calls is harmless. */
#pragma once

#define HOOK_FAMILIES(X)                                                                           \
    X(prepare_exit_hooks)                                                                          \
    X(prepare_fork_hooks)                                                                          \
    X(prepare_thread_hooks)                                                                        \
    X(prepare_sanitizer_hook)                                                                      \
    X(prepare_syscall_hook)                                                                        \
    X(prepare_exec_hooks)                                                                          \
    X(prepare_spawn_hooks)                                                                         \
    X(prepare_kill_hooks)                                                                          \
    X(prepare_setenv_hooks)                                                                        \
    X(prepare_wait_hooks)                                                                          \
    X(prepare_glob_hooks)                                                                          \
    X(prepare_tree_hooks)                                                                          \
    X(prepare_listing_hooks)                                                                       \
    X(prepare_folder_hooks)                                                                        \
    X(prepare_mmap_hooks)                                                                          \
    X(prepare_loader_hooks)                                                                        \
    X(prepare_unwinder)                                                                            \
    X(prepare_python_hook)

#define DECLARE_FAMILY(prepare) void prepare(void);
HOOK_FAMILIES(DECLARE_FAMILY)

void prepare_hooks(void);
