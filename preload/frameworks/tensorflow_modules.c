#include "tensorflow_modules.h"

#include <pthread.h>
#include <stdio.h>

#include "../own_work.h"
#include "forward.h"
#include "python_objects.h"
#include "record/labels.h"
#include "record/python/frames.h"
#include "record/python/interpreter.h"
#include "record/settings.h"
#include "record/stacks/hash.h"
#include "record/stacks/table.h"
#include "record/wiping.h"

#define FIRST_SERIAL (UINT32_C(1) << 30) /* PyTorch's serials stay below it. */
#define AMBIGUOUS UINT32_MAX
#define TABLE_BITS 16
#define CACHE_BITS 13
#define MAX_PROBES 64
#define MAX_SCOPES 64 /* in one name */
#define MAX_PATH 512
#define NEAREST_CALLS 48
#define TENSORFLOW_VARIABLES "/tensorflow/python/ops/resource_variable_ops.py"

/* ---- One table for all that is remembered. Entries are never removed. */

enum entry_kind {
    /* These are modules, and the entry's position gives the serial. */
    ENTRY_LAYER, /* by the layer's address, class and name */
    ENTRY_PLAIN_SCOPE,
    /* These lead to the serial of a layer. */
    ENTRY_GRAPH_SCOPE,
    ENTRY_LAYER_PATH, /* by the path that the names of the layer's variables start with */
    ENTRY_VARIABLE,   /* by its address */
    ENTRY_THREAD,     /* whose eager operator runs for that layer */
};

struct entry {
    _Atomic uint64_t key;
    _Atomic uint32_t serial;
    /* How a layer was last described. The GIL guards these. */
    uint32_t depth, path_hash, outermost;
};

static void *_Atomic table; /* mapped at first use, since most programs never load TensorFlow */
static atomic_bool has_layers, was_full;
static _Atomic uint64_t scope_changes; /* counts the changes of ENTRY_GRAPH_SCOPE entries */

/* A muted thread records no notice, and all of this file runs muted. */
static void notice(const char *text)
{
    record_unmute(false);
    record_notice(text);
    record_mute();
}

/* Returns NULL if there is no such entry, or no room for it. The epoch is part of the key, because
 * the trace of a forked child starts without any names. */
static struct entry *entry_for(enum entry_kind kind, uint64_t hash, bool may_add)
{
    uint64_t key = hash_next((uint64_t)stack_epoch() << 8 | kind, hash) | 1;
    size_t first = hash_slot(key, TABLE_BITS);
    struct entry *entries = kept_on_fork(&table, sizeof(*entries) << TABLE_BITS);

    if (!entries)
        return NULL;
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        struct entry *entry = &entries[(first + probe) % (1 << TABLE_BITS)];
        uint64_t found = entry->key;

        if (!found && !may_add)
            return NULL;
        if ((!found && atomic_compare_exchange_strong(&entry->key, &found, key)) || found == key)
            return entry;
    }
    if (may_add && !atomic_exchange(&was_full, true))
        notice("The program has created more layers and name scopes than memtrace keeps track of, "
               "so the tensors of the later ones have no module.");
    return NULL;
}

static uint32_t serial_at(const struct entry *module)
{
    return FIRST_SERIAL + (uint32_t)(module - (const struct entry *)table);
}

static const struct entry *module_at(uint32_t serial)
{
    return (const struct entry *)table + (serial - FIRST_SERIAL);
}

static uint32_t look_up(enum entry_kind kind, uint64_t hash)
{
    const struct entry *entry = entry_for(kind, hash, false);

    return entry ? entry->serial : 0;
}

static void remember(enum entry_kind kind, uint64_t hash, uint32_t serial)
{
    struct entry *entry = entry_for(kind, hash, serial != 0);

    if (entry)
        entry->serial = serial;
}

static uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length, word;

    for (; length >= sizeof(word); text += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, text, sizeof(word));
        hash = hash_next(hash, word);
    }
    for (word = 0; length--;)
        word = word << 8 | (uint8_t)text[length];
    return hash_next(hash, word);
}

/* ---- The scopes in an operator's name */

struct scope {
    const char *text;
    size_t length;
    uint64_t hash;
};

static bool scope_has(const struct scope *scope, const char *part)
{
    return memmem(scope->text, scope->length, part, strlen(part));
}

static bool scope_starts_with(const struct scope *scope, const char *start)
{
    return scope->length >= strlen(start) && !memcmp(scope->text, start, strlen(start));
}

/* Lists what precedes each slash. Returns how many, or 0 if there are too many. */
static size_t split_scopes(const char *name, size_t length, struct scope scopes[MAX_SCOPES])
{
    const char *end = name + length;
    size_t count = 0;

    for (const char *slash; (slash = memchr(name, '/', (size_t)(end - name))); name = slash + 1) {
        if (count == MAX_SCOPES)
            return 0;
        length = (size_t)(slash - name);
        scopes[count++] = (struct scope){name, length, hash_text(name, length)};
    }
    return count;
}

/* An operator that updates a variable first copies it if something else still reads it, and the
 * copy then is the variable. Such an operator's own name is added to its scopes, so that it can
 * stand for the variable's layer. Returns whether it was. */
static bool add_update(const char *name, size_t length, struct scope scopes[MAX_SCOPES],
                       size_t count)
{
    const char *own = scopes[count - 1].text + scopes[count - 1].length + 1;

    length -= (size_t)(own - name);
    if (count == MAX_SCOPES)
        return false;
    scopes[count] = (struct scope){own, length, hash_text(own, length)};
    return scope_starts_with(&scopes[count], "Assign") ||
           scope_starts_with(&scopes[count], "Resource");
}

/* It runs backwards, so that layer_of_scopes() gets the hash of each suffix on its way. */
static uint64_t hash_scopes(const struct scope *scopes, size_t count)
{
    uint64_t hash = 0;

    while (count--)
        hash = hash_next(hash, scopes[count].hash);
    return hash;
}

/* Gradients and inlined functions add scopes both before and after those that a layer's nodes were
 * created in. So this takes the known run of scopes that ends latest, and of those the longest. */
static uint32_t layer_of_scopes(const struct scope *scopes, size_t count)
{
    for (size_t end = count; end; end--) {
        uint64_t hash = 0;
        uint32_t serial = 0;

        for (size_t start = end; start--;) {
            hash = hash_next(hash, scopes[start].hash);

            uint32_t found = look_up(ENTRY_GRAPH_SCOPE, hash);
            serial = found ? found : serial;
        }
        if (serial && serial != AMBIGUOUS)
            return serial;
    }
    return 0;
}

/* Whether TensorFlow added this scope for a gradient or an inlined function, as it does
 * gradient_tape, MatMul_grad and _109. The program's own scopes then start again. */
static bool is_added_scope(const struct scope *scope)
{
    const char *end = scope->text + scope->length;
    const size_t suffix = strlen("_grad");

    return scope_starts_with(scope, "_") || scope_starts_with(scope, "gradient_tape") ||
           scope_starts_with(scope, "gradients") || scope_has(scope, "PartitionedCall") ||
           (scope->length > suffix && !memcmp(end - suffix, "_grad", suffix));
}

static void append_to_path(char path[MAX_PATH], const char *name, size_t length)
{
    size_t used = strlen(path);

    snprintf(path + used, MAX_PATH - used, "%s%.*s", used ? "." : "", (int)length, name);
}

/* All plain scopes lie within one outermost module, the one without scopes. */
static uint32_t module_of_plain_scopes(const struct scope *scopes, size_t count, uint32_t outermost)
{
    struct entry *entry = entry_for(ENTRY_PLAIN_SCOPE, hash_scopes(scopes, count), true);

    if (entry && !entry->serial) {
        char path[MAX_PATH] = "";

        for (size_t i = 0; i < count; i++)
            append_to_path(path, scopes[i].text, scopes[i].length);
        record_module(serial_at(entry), count ? outermost : serial_at(entry), path,
                      count ? "name_scope" : "Graph");
        entry->serial = serial_at(entry);
    }
    return entry ? entry->serial : 0;
}

/* Without Keras 3, the last run of the program's own scopes is taken as the module's path. */
static uint32_t plain_module(const struct scope *scopes, size_t end)
{
    while (end && is_added_scope(&scopes[end - 1]))
        end--;

    size_t start = end;
    while (start && !is_added_scope(&scopes[start - 1]))
        start--;

    uint32_t graph = end ? module_of_plain_scopes(NULL, 0, 0) : 0;
    return graph ? module_of_plain_scopes(scopes + start, end - start, graph) : 0;
}

static uint32_t find_module_of_node(const char *name, size_t length)
{
    struct scope scopes[MAX_SCOPES];
    size_t count = split_scopes(name, length, scopes);

    if (!count)
        return 0;
    if (has_layers)
        return layer_of_scopes(scopes, count + add_update(name, length, scopes, count));

    /* A folded constant is named like "scope/Range/_0__cf__0". */
    bool is_folded = memmem(name, length, "__cf__", strlen("__cf__"));
    return plain_module(scopes, count - is_folded);
}

/* The same nodes run in every step, so the answers are cached. Each word has the hash of a name in
 * its high bits, and in its low bits the module's position plus one, or 0. */
static uint32_t module_of_node(const char *name, size_t length)
{
    static _Atomic uint64_t cache[1 << CACHE_BITS];
    const uint64_t low_bits = (2 << TABLE_BITS) - 1;
    uint64_t version = scope_changes << 32 | stack_epoch() << 1 | has_layers;
    uint64_t hash = hash_next(hash_text(name, length), version);
    _Atomic uint64_t *slot = &cache[hash_slot(hash, CACHE_BITS)];
    uint64_t word = atomic_load_explicit(slot, memory_order_relaxed);

    if ((word ^ hash) & ~low_bits) {
        uint32_t serial = find_module_of_node(name, length);

        word = (hash & ~low_bits) | (serial ? serial - FIRST_SERIAL + 1 : 0);
        atomic_store_explicit(slot, word, memory_order_relaxed);
    }
    return word & low_bits ? FIRST_SERIAL + (uint32_t)(word & low_bits) - 1 : 0;
}

/* ---- Asking Keras 3. All of this needs the GIL, and runs none of the program's code. */

static struct {
    const char *(*running_thread)(void); /* the one that holds the GIL */
    int (*take_gil)(void);
    void (*release_gil)(int);
    PyObject *(*get_attribute)(PyObject *, PyObject *);
} interpreter;

struct layer {
    uint32_t serial; /* 0 if no layer is at work */
    const char *name;
};

/* A layer of a functional model is built on its own, and is seen within its model only when that
 * runs. So the deepest path at which a layer was seen is the one that counts. */
static void describe(struct entry *entry, PyObject *layer, uint32_t depth, const char *path,
                     uint32_t path_hash, uint32_t outermost)
{
    if (depth < entry->depth ||
        (depth == entry->depth && path_hash == entry->path_hash && outermost == entry->outermost))
        return;
    entry->depth = depth;
    entry->path_hash = path_hash;
    entry->outermost = outermost;
    record_module(serial_at(entry), outermost, path, py_type_name(layer));
    has_layers = true;
}

/* Keras keeps a list of the name scopes that each thread is in, with the layer that opened each. */
static struct layer innermost_layer(PyObject *scopes)
{
    PyObject *layer_class = py_global(NAME("keras.src.layers.layer"), NAME("Layer")), *scope;
    struct layer innermost = {0};
    uint32_t outermost = 0, depth = 0;
    uint64_t path_hash = 0;
    char path[MAX_PATH] = "";

    for (size_t i = 0; (scope = py_item(scopes, i)); i++) {
        PyObject *layer = py_field(scope, NAME("caller"));
        const char *name = py_text(py_field(scope, NAME("name")));

        if (!name || !py_is_instance(layer, layer_class))
            continue;

        uint64_t name_hash = hash_text(name, strlen(name));
        uint64_t key = hash_next(hash_next(name_hash, (uintptr_t)layer), (uintptr_t)py_type(layer));
        struct entry *entry = entry_for(ENTRY_LAYER, key, true);
        if (!entry)
            return (struct layer){0};
        if (serial_at(entry) == innermost.serial)
            continue;

        innermost = (struct layer){serial_at(entry), name};
        if (depth++)
            append_to_path(path, name, strlen(name));
        else
            outermost = innermost.serial;
        path_hash = hash_next(path_hash, name_hash);
        describe(entry, layer, depth, path, (uint32_t)path_hash, outermost);

        const char *own_path = py_text(py_field(layer, NAME("_path")));
        if (own_path)
            remember(ENTRY_LAYER_PATH, hash_text(own_path, strlen(own_path)), innermost.serial);
    }
    return innermost;
}

static struct layer layer_at_work(void)
{
    PyObject *state =
        py_global(NAME("keras.src.backend.common.global_state"), NAME("GLOBAL_STATE_TRACKER"));

    /* Any other class could run the program's code to find an attribute. */
    if (strcmp(py_type_name(state), "_thread._local") != 0)
        return (struct layer){0};

    PyObject *scopes = interpreter.get_attribute(state, NAME("name_scope_stack"));
    py.PyErr_Clear();

    struct layer layer = innermost_layer(scopes);
    py.Py_DecRef(scopes);
    return layer;
}

static uint32_t layer_of_variables_path(PyObject *variable)
{
    PyObject *field = py_field(variable, NAME("_path")); /* It was `path` in Keras 3.6. */
    const char *path = py_text(field ? field : py_field(variable, NAME("path")));
    const char *slash = path ? strrchr(path, '/') : NULL;

    return slash ? look_up(ENTRY_LAYER_PATH, hash_text(path, (size_t)(slash - path))) : 0;
}

static bool is_method_of_variable(const struct python_call *call, const char *name)
{
    return python_call_is_named(call, name) &&
           python_call_is_in(call, "/keras/src/backend/common/variables.py");
}

/* A variable often gets its storage outside its layer's scope: when it was created while a model
 * was traced, when weights are loaded, and when it is an optimizer's state for a weight.
 *
 * Outside operators, only a variable's storage has an owner. The rest is mostly the bookkeeping of
 * graphs that a layer is being traced into. */
static uint32_t owner_of_eager_tensors(bool is_in_operator)
{
    uint32_t owner = layer_at_work().serial;
    struct python_call call = python_calls(NULL);
    const void *created = NULL, *backing = NULL; /* Keras's variable, and TensorFlow's within it */

    for (int left = NEAREST_CALLS; has_layers && left && python_next_call(&call); left--) {
        if (!created && is_method_of_variable(&call, "assign")) {
            uint32_t known = look_up(ENTRY_VARIABLE, (uintptr_t)python_call_self(&call));

            return known ? known : owner;
        }
        if (python_call_is_named(&call, "__init__") &&
            python_call_is_in(&call, TENSORFLOW_VARIABLES)) {
            backing = python_call_self(&call);
        } else if (is_method_of_variable(&call, "__init__")) {
            created = python_call_self(&call);
        } else if (python_call_is_named(&call, "_deferred_initialize")) {
            created = python_call_self(&call);
            owner = layer_of_variables_path((PyObject *)created);
            break;
        } else if (python_call_is_named(&call, "add_variable_from_reference") &&
                   python_call_is_in(&call, "/keras/src/optimizers/base_optimizer.py")) {
            owner = look_up(ENTRY_VARIABLE, (uintptr_t)python_call_variable(&call, 1));
            break;
        }
    }
    if (created)
        remember(ENTRY_VARIABLE, (uintptr_t)created, owner);
    if (backing)
        remember(ENTRY_VARIABLE, (uintptr_t)backing, owner);
    return created || is_in_operator ? owner : 0;
}

static uint32_t owner_of_updated_variable(void)
{
    struct python_call call = python_calls(NULL);
    uint32_t owner = 0;

    for (int left = NEAREST_CALLS; !owner && left && python_next_call(&call); left--) {
        if ((python_call_is_named(&call, "assign_add") ||
             python_call_is_named(&call, "assign_sub") ||
             python_call_is_named(&call, "scatter_add") ||
             python_call_is_named(&call, "scatter_sub")) &&
            python_call_is_in(&call, TENSORFLOW_VARIABLES))
            owner = look_up(ENTRY_VARIABLE, (uintptr_t)python_call_self(&call));
    }
    return owner;
}

static void note_scopes(const struct scope *scopes, size_t count, uint32_t serial)
{
    struct entry *entry = entry_for(ENTRY_GRAPH_SCOPE, hash_scopes(scopes, count), true);

    if (!entry || entry->serial == AMBIGUOUS)
        return;

    /* Two graphs may use one scope for different layers. With equal paths, a model was rebuilt. */
    uint32_t earlier = entry->serial ? entry->serial : serial;
    bool is_same = module_at(earlier)->path_hash == module_at(serial)->path_hash;
    if (atomic_exchange(&entry->serial, is_same ? serial : AMBIGUOUS) != serial)
        scope_changes++;
}

/* Notes which layer the name of this new node of a graph stands for. */
static void note_node(const char *name)
{
    struct scope scopes[MAX_SCOPES];
    size_t count = split_scopes(name, strlen(name), scopes);
    struct layer layer = layer_at_work();
    bool is_update = count && add_update(name, strlen(name), scopes, count);
    uint32_t owner = is_update ? owner_of_updated_variable() : 0;

    if (owner)
        note_scopes(scopes, count + 1, owner);

    /* Within a tf.function that the layer calls, scopes start again and say nothing about it. */
    bool is_named = false;
    for (size_t i = 0; layer.serial && i < count; i++)
        is_named |= scope_has(&scopes[i], layer.name);
    if (is_named)
        note_scopes(scopes, count, layer.serial);
}

/* ---- When Keras can be asked */

static bool find_interpreter(void)
{
    const void *library = (const void *)python.this_thread;

    interpreter.running_thread = framework_symbol(
        python.layout.minor < 13 ? "_PyThreadState_UncheckedGet" : "PyThreadState_GetUnchecked",
        library);
    interpreter.take_gil = framework_symbol("PyGILState_Ensure", library);
    interpreter.release_gil = framework_symbol("PyGILState_Release", library);
    interpreter.get_attribute = framework_symbol("PyObject_GetAttr", library);
    return interpreter.running_thread && interpreter.take_gil && interpreter.release_gil &&
           interpreter.get_attribute && python_objects_init();
}

/* Whether this thread runs Python code in an interpreter that may be asked. */
static bool may_ask(void)
{
    static _Atomic enum interpreter_state {
        UNCHECKED,
        CHECKING,
        USABLE,
        UNUSABLE
    } state;
    enum interpreter_state unchecked = UNCHECKED;

    if (!settings.probe || !python_is_running())
        return false;
    if (state == UNCHECKED && atomic_compare_exchange_strong(&state, &unchecked, CHECKING)) {
        state = find_interpreter() ? USABLE : UNUSABLE;
        if (state == UNUSABLE)
            notice("memtrace cannot ask Keras about its layers in this Python, so weights have no "
                   "module. Use a standard build of CPython 3.10 to 3.15.");
    }
    return state == USABLE;
}

static bool may_ask_now(void)
{
    return may_ask() && interpreter.running_thread() == python.this_thread() &&
           !py.PyErr_Occurred();
}

/* A garbage collection would run the program's finalizers. */
static void resume_collector(const int *was_enabled)
{
    if (*was_enabled)
        py.PyGC_Enable();
}

#define PAUSE_COLLECTOR()                                                                          \
    __attribute__((cleanup(resume_collector), unused)) int was_enabled = py.PyGC_Disable()

uint32_t tensorflow_module(const char *name, size_t length)
{
    if (length && memchr(name, '/', length))
        return module_of_node(name, length);
    if (may_ask_now()) {
        PAUSE_COLLECTOR();

        return owner_of_eager_tensors(length != 0);
    }
    return length ? look_up(ENTRY_THREAD, (uintptr_t)pthread_self()) : 0;
}

void tensorflow_end_eager_operator(void)
{
    remember(ENTRY_THREAD, (uintptr_t)pthread_self(), 0);
}

/* An eager operator runs without the GIL, but Python still holds it while it adds the inputs. */
FRAMEWORK_HOOK(void, add_input, "TFE_OpAddInput", (void *operation, void *input, void *status),
               (operation, input, status))
{
    struct own_work work = own_work_begin();

    if (!work.was_muted && stack_epoch() && may_ask_now()) {
        PAUSE_COLLECTOR();

        remember(ENTRY_THREAD, (uintptr_t)pthread_self(), owner_of_eager_tensors(true));
    }
    own_work_end(work);
    real(operation, input, status);
}

/* Python has just released the GIL for this call, and takes it back right after. TensorFlow holds
 * no lock yet, so taking it here as well cannot deadlock. */
FRAMEWORK_HOOK(void *, new_node, "TF_NewOperation",
               (void *graph, const char *type, const char *name), (graph, type, name))
{
    struct own_work work = own_work_begin();

    if (!work.was_muted && stack_epoch() && strchr(name, '/') && may_ask()) {
        int gil = interpreter.take_gil();

        if (may_ask_now()) {
            PAUSE_COLLECTOR();

            note_node(name);
        }
        interpreter.release_gil(gil);
    }
    own_work_end(work);
    return real(graph, type, name);
}
