#include "record/python/interpreter.h"

#include <stdio.h>
#include <stdlib.h>

#include "record/python/text.h"
#include "record/stacks/table.h"

struct python python;

static char notice[256];

static const struct python_layout *layout_of(const char *version)
{
    char *dot;
    unsigned long major = strtoul(version, &dot, 10);

    return *dot == '.' ? python_layout_of(major, strtoul(dot + 1, NULL, 10)) : NULL;
}

/* Returns NULL on success. Otherwise it returns words that describe the unsupported build, for the
 * notice. */
static const char *adopt(const char *version, python_finder *find, const void *scope)
{
    const struct python_layout *layout = layout_of(version);

    if (!layout)
        return "";
    if (strstr(version, "free-threading"))
        return "a free-threaded build of ";
    if (find("_Py_NegativeRefcount", scope).address)
        return "a debug build of ";

    python.layout = *layout;
    python.this_thread = find("PyGILState_GetThisThreadState", scope).address;
    python.is_finalizing =
        find(layout->minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing", scope).address;
    python.code_type = find("PyCode_Type", scope).address;
    python.tuple_type = find("PyTuple_Type", scope).address;
    python.cell_type = find("PyCell_Type", scope).address;
    python.object_type = find("PyBaseObject_Type", scope).address;

    /* The size of a code object reveals a build that has other fields, such as an early preview. */
    if (!python.this_thread || !python.is_finalizing || !python.code_type || !python.object_type ||
        size_at(python.code_type, TYPE_BASIC_SIZE) != layout->code.size)
        return "this build of ";

    struct python_symbol evaluator = find("_PyEval_EvalFrameDefault", scope);
    python.evaluator = evaluator.size ? (uintptr_t)evaluator.address : 0;
    python.evaluator_size = evaluator.size;
    python_note_first_folder();
    return NULL;
}

void python_attach(python_finder *find, const void *scope)
{
    const char *(*get_version)(void) = find("Py_GetVersion", scope).address;
    enum python_state absent = PYTHON_ABSENT;

    if (!get_version || !atomic_compare_exchange_strong(&python.state, &absent, PYTHON_ATTACHING))
        return;

    const char *version = get_version(), *unsupported = adopt(version, find, scope);
    if (unsupported)
        snprintf(notice, sizeof(notice),
                 "Allocations have no Python file or line, because the program runs %sPython %.*s. "
                 "To get them, use a standard build of CPython 3.9 to 3.15.",
                 unsupported, (int)strcspn(version, " "), version);
    atomic_store_explicit(&python.state, unsupported ? PYTHON_UNKNOWN : PYTHON_READY,
                          memory_order_release);
}

void python_notice_unknown(void)
{
    static _Atomic uint32_t told_in;
    uint32_t epoch = stack_epoch();

    if (epoch && atomic_load(&told_in) != epoch && atomic_exchange(&told_in, epoch) != epoch)
        append_record(SPOOL_NOTICE, (uint64_t[]){false}, notice);
}
