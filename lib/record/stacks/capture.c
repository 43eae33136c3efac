#include "record/stacks/capture.h"

#include <errno.h>

#include "record/operators.h"
#include "record/own_memory.h"
#include "record/python/frames.h"
#include "record/settings.h"
#include "record/stacks/hash.h"
#include "record/stacks/table.h"
#include "record/stacks/walk.h"
#include "spool/system.h"

/* Above Python's default limit on recursion. */
#define MOST_PYTHON_FRAMES 1024
#define RECENT_BITS 14
#define FEW_FRAMES 65536
#define PYTHON_FRAME_COST 4
#define NOWHERE UINT16_MAX

/* It belongs to a lane, so that a new thread takes it over from one that has ended. */
struct workspace {
    uint32_t frames_so_far; /* up to FEW_FRAMES */
    size_t python_depth;
    const struct module *interpreter; /* once it has been seen running a frame */

    /* The last stack that was interned, from the root. The next one mostly begins the same. */
    size_t path_depth, path_known;
    uint32_t path_root;
    struct native_stack native;
    struct python_frame python[MOST_PYTHON_FRAMES]; /* innermost first */
    uint16_t evaluators[MOST_PYTHON_FRAMES]; /* the native frame that runs each, or NOWHERE */
    struct path_step {
        struct frame frame;
        uint32_t id;
    } path[1 + MOST_NATIVE_FRAMES + MOST_PYTHON_FRAMES];
};

static struct workspace *workspaces[SPOOL_MAX_LANES];
static THREAD_LOCAL struct workspace *own_workspace;
static THREAD_LOCAL uint32_t own_epoch;

static struct workspace *adopt_workspace(uint32_t epoch)
{
    if (!reserve(1))
        return NULL;

    struct workspace **place = &workspaces[this_thread.lane - recorder->writer.lanes];
    int saved = errno;

    if (!*place)
        *place = sys_map_memory(sizeof(**place));
    errno = saved;
    if (*place) {
        (*place)->native.is_reusable = false;
        (*place)->interpreter = NULL;
        (*place)->path_known = (*place)->frames_so_far = 0;
        own_workspace = *place;
        own_epoch = epoch;
    }
    return *place;
}

static bool is_evaluator_of(const struct native_stack *native, size_t index,
                            const struct python_frame *entry)
{
    const struct native_frame *frame = &native->frames[index];

    if (!entry->stack_address)
        return python_is_evaluator(frame->code->address);
    return index && entry->stack_address >= frame->stack_pointer &&
           entry->stack_address < frame[-1].stack_pointer;
}

/* From the inside, since outer native frames may be missing. */
static void find_evaluators(struct workspace *work)
{
    size_t left = work->native.depth, first = 0;

    for (size_t i = 0; i < work->python_depth; i++) {
        if (!work->python[i].is_entry && i + 1 < work->python_depth)
            continue;
        while (left && !is_evaluator_of(&work->native, left - 1, &work->python[i]))
            left--;
        while (first <= i)
            work->evaluators[first++] = left ? (uint16_t)(left - 1) : NOWHERE;
        if (left)
            work->interpreter = work->native.frames[--left].code->module;
    }
}

static inline uint32_t extend_path(struct workspace *work, uint32_t parent, struct frame frame)
{
    struct path_step *step = &work->path[work->path_depth++];

    if (work->path_depth > work->path_known || step->frame.number != frame.number ||
        step->frame.name != frame.name || step->frame.file != frame.file ||
        step->frame.kind != frame.kind) {
        *step = (struct path_step){frame, stack_push(parent, frame)};
        work->path_known = work->path_depth;
    }
    return step->id;
}

/* Adds the outermost of the `*left` Python frames, for as long as this evaluator runs them. */
static inline uint32_t add_python_frames(struct workspace *work, uint32_t id, size_t *left,
                                         size_t evaluator)
{
    for (; *left && work->evaluators[*left - 1] == evaluator; --*left) {
        const struct python_frame *call = &work->python[*left - 1];

        id =
            extend_path(work, id, (struct frame){call->line, call->name, call->file, FRAME_PYTHON});
    }
    return id;
}

/* Which native frames a stack keeps, besides its innermost. The interpreter's own say little that
 * Python's do not, and its parser alone makes millions of them. */
enum detail {
    EVERY_FRAME,
    WITHOUT_INTERPRETER,
    WITHOUT_NATIVE,
};

/* As the table fills, what is left of it goes to the user's lines. */
static enum detail affordable_detail(const struct workspace *work)
{
    uint32_t used = atomic_load_explicit(&recorder->stacks.last_id, memory_order_relaxed);

    if (!work->python_depth || (settings.stacks == STACKS_ALL && used < SPOOL_MAX_IDS / 4))
        return EVERY_FRAME;
    return used < SPOOL_MAX_IDS / 2 ? WITHOUT_INTERPRETER : WITHOUT_NATIVE;
}

static bool is_worth_keeping(const struct workspace *work, const struct code *code,
                             enum detail detail)
{
    if (code->is_memtrace || detail == WITHOUT_NATIVE)
        return false;
    return detail == EVERY_FRAME || code->module != work->interpreter;
}

static uint32_t intern_calls(struct workspace *work, uint32_t borrowed)
{
    const struct native_stack *native = &work->native;
    size_t python_left = work->python_depth, depth = native->depth;
    enum detail detail = affordable_detail(work);
    uint32_t id = borrowed;

    while (depth && native->frames[depth - 1].code->is_memtrace)
        depth--;
    find_evaluators(work);
    if (work->path_root != borrowed)
        work->path_known = 0;
    work->path_root = borrowed;
    work->path_depth = 0;
    if (!borrowed && (native->is_cut || python_left == MOST_PYTHON_FRAMES))
        id = extend_path(work, id, (struct frame){.kind = FRAME_CUT});
    id = add_python_frames(work, id, &python_left, NOWHERE);
    for (size_t i = 0; i < native->depth; i++) {
        if (i + 1 == depth || is_worth_keeping(work, native->frames[i].code, detail))
            id = extend_path(work, id, frame_of_code(native->frames[i].code));
        id = add_python_frames(work, id, &python_left, i);
    }
    return id;
}

static uint64_t hash_calls(const struct workspace *work, uint32_t borrowed)
{
    const struct native_stack *native = &work->native;
    uint64_t hash = hash_next(native->depth ? native->frames[native->depth - 1].hash : 0, borrowed);

    for (size_t i = 0; i < work->python_depth; i++) {
        const struct python_frame *call = &work->python[i];

        hash = hash_next(hash, (uint64_t)call->name << 43 ^ (uint64_t)call->file << 22 ^
                                   (uint64_t)call->line << 1 ^ call->is_entry);
    }
    return hash;
}

/* Stacks that were seen lately are known by their hash. An entry is an id beneath the hash's upper
 * bits, and the lower ones choose its place. */
static uint32_t identify_calls(struct workspace *work, uint32_t borrowed)
{
    static void *_Atomic recent;

    /* In a short process, the table's pages would cost more than they save. */
    if (unlikely(work->frames_so_far < FEW_FRAMES)) {
        work->frames_so_far += last_stack_cost();
        return intern_calls(work, borrowed);
    }

    _Atomic uint64_t *table = wiped_on_fork(&recent, sizeof(*table) << RECENT_BITS);
    if (unlikely(!table))
        return intern_calls(work, borrowed);

    uint64_t hash = hash_calls(work, borrowed), tag = hash & -(uint64_t)SPOOL_MAX_IDS;
    _Atomic uint64_t *entry = &table[hash % (1 << RECENT_BITS)];
    uint64_t id = atomic_load_explicit(entry, memory_order_acquire) ^ tag;

    if (unlikely(id >= SPOOL_MAX_IDS)) {
        id = intern_calls(work, borrowed);
        atomic_store_explicit(entry, tag | (id == STACK_LOST ? 0 : id), memory_order_release);
    }
    return (uint32_t)id;
}

/* Inlined into both callers, so that a walk has one frame less to pass. */
__attribute__((always_inline)) static inline uint32_t capture_calls(uint32_t epoch)
{
    struct workspace *work = likely(own_epoch == epoch) ? own_workspace : adopt_workspace(epoch);
    struct registers start = read_registers();

    if (unlikely(!work))
        return 0;
    walk_native_stack(&work->native, &start);
    work->python_depth = python_frames(work->python, MOST_PYTHON_FRAMES);

    uint32_t borrowed = borrowed_calls();
    uint32_t id = identify_calls(work, borrowed == STACK_LOST ? 0 : borrowed);
    return id == STACK_LOST ? 0 : id;
}

static uint32_t epoch_with_stacks(void)
{
    uint32_t epoch = atomic_load_explicit(&recorder->epoch, memory_order_acquire);

    return settings.stacks == STACKS_NONE ? 0 : epoch;
}

uint32_t stack_of_calls(void)
{
    uint32_t epoch = epoch_with_stacks();

    return epoch ? capture_calls(epoch) : 0;
}

uint32_t current_stack(void)
{
    uint32_t epoch = epoch_with_stacks();

    if (!epoch)
        return 0;

    uint32_t calls = capture_calls(epoch);
    if (unlikely(own_epoch != epoch))
        return 0;

    uint32_t stack = with_operators(calls, &own_workspace->native);
    return stack == STACK_LOST ? calls : stack;
}

uint32_t last_stack_cost(void)
{
    const struct workspace *work = own_workspace;

    return work ? (uint32_t)(work->native.depth + PYTHON_FRAME_COST * work->python_depth) : 0;
}
