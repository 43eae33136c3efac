/* A copy of libunwind that shares nothing with the program: it cannot allocate, lock, open a pipe
 * or reach the loader. Only one thread at a time may use it. */
#pragma once

#include <libunwind.h>
#include <stdbool.h>

#define QUOTED(text) #text
#define EXPANDED(macro) QUOTED(macro)

/* This is the generic build of libunwind, which reads memory only through the accessors that we
 * give it. */
#define LIBUNWIND_NAME "libunwind-" EXPANDED(UNW_TARGET) ".so.8"

struct libunwind {
    unw_addr_space_t space;
    __typeof__(unw_init_remote) *init_remote;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_reg;
    int (*search_table)(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
                        unw_proc_info_t *procedure, int needs_rules, void *argument);
};

/* Each call maps a fresh copy. This sets errno. */
bool libunwind_load(struct libunwind *library, const unw_accessors_t *accessors);
