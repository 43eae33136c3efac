/* The process's CPython, if it has one. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "record/python/layout.h"
#include "record/state.h"

enum python_state {
    PYTHON_ABSENT,
    PYTHON_ATTACHING,
    PYTHON_UNKNOWN, /* a version or build whose frames cannot be read */
    PYTHON_READY,
};

struct python {
    _Atomic enum python_state state; /* stored last, with release; readers use acquire */
    struct python_layout layout;
    const char *(*this_thread)(void);
    int (*is_finalizing)(void);
    char *code_type, *object_type;
    const char *tuple_type, *cell_type;
    uintptr_t evaluator, evaluator_size;
};

extern HIDDEN struct python python;

struct python_symbol {
    void *address; /* NULL if there is none */
    size_t size;
};

typedef struct python_symbol python_finder(const char *name, const void *scope);

/* Starts using the interpreter whose symbols `find` returns, unless one is in use already. Its
 * library must stay loaded. Call it while muted. */
void python_attach(python_finder *find, const void *scope);

/* Records a notice, once, that says why the trace has no Python frames. Call it while muted. */
void python_notice_unknown(void);
