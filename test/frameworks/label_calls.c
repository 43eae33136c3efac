/* Linked into a copy of the library, this lets a test's script call record/labels.h as a
 * framework's hooks would. A label is six arguments, and its dtype may be NULL. */
#include "record/labels.h"

#define LABEL                                                                                      \
    int64_t phase, int64_t module, int64_t role, const char *dtype, const int64_t *sizes,          \
        size_t dimensions
#define PARTS                                                                                      \
    (struct label_parts)                                                                           \
    {                                                                                              \
        (enum phase_fact) phase, (uint32_t)module, {dtype, sizes, dimensions},                     \
            (enum role_fact)role                                                                   \
    }

EXPORT void script_tensor(uint64_t address, uint64_t size, LABEL);
EXPORT void script_failure(uint64_t size, LABEL);
EXPORT void script_relabel(uint64_t address, LABEL);
EXPORT void script_parameter(uint64_t address, uint64_t size, LABEL);
EXPORT void script_free(uint64_t address);
EXPORT void script_passing_cpu_tensor(uint64_t size);
EXPORT void script_module(int64_t serial, int64_t outermost, const char *path, const char *name);
EXPORT void script_work_on(int64_t module);
EXPORT void script_rows(int64_t first, int64_t last, int64_t module);
EXPORT void script_every_record(void);

/* A named space, whose name shares the record's text with the shape. */
static const struct space_id space = {.kind = SPOOL_TENSORFLOW, .name = "[a]"};
static uint32_t module_at_work;

void script_tensor(uint64_t address, uint64_t size, LABEL)
{
    record_tensor(space, address, size, PARTS);
}

void script_failure(uint64_t size, LABEL)
{
    record_tensor_failure(space, size, PARTS);
}

void script_relabel(uint64_t address, LABEL)
{
    record_relabel(space, address, PARTS);
}

void script_parameter(uint64_t address, uint64_t size, LABEL)
{
    bool was_muted = record_mute();

    record_parameter(space, address, size, PARTS);
    record_unmute(was_muted);
}

void script_free(uint64_t address)
{
    record_free(space, address);
}

void script_passing_cpu_tensor(uint64_t size)
{
    record_alloc((struct space_id){.kind = SPOOL_TORCH_CPU}, 1 << 16, size);
    record_free((struct space_id){.kind = SPOOL_TORCH_CPU}, 1 << 16);
}

void script_module(int64_t serial, int64_t outermost, const char *path, const char *name)
{
    record_module((uint32_t)serial, (uint32_t)outermost, path, name);
}

static void add_work(struct label_parts *parts)
{
    parts->phase = PHASE_FACT_FORWARD;
    parts->module = module_at_work;
}

void script_work_on(int64_t module)
{
    module_at_work = (uint32_t)module;
    record_ask_for_work(add_work);
}

/* Allocates and frees an int8 tensor of each length from `first` to `last`, which may be less. */
void script_rows(int64_t first, int64_t last, int64_t module)
{
    for (int64_t length = first;; length += first < last ? 1 : -1) {
        script_tensor(1, (uint64_t)length, 0, module, 0, "int8", &length, 1);
        script_free(1);
        if (length == last)
            break;
    }
}

void script_every_record(void)
{
    static const int64_t sizes[] = {4, 8};

    for (int64_t module = 1; module <= 3; module++) {
        script_tensor(module << 12, 128, PHASE_FACT_FORWARD, module, 0, "float32", sizes, 2);
        script_relabel(module << 12, 0, 0, module, NULL, NULL, 0);
        script_parameter(module << 20, 32, 0, module, ROLE_FACT_PARAMETER, "int8", sizes, 2);
        script_module(module, 1, module == 1 ? "" : "layers.0", "Linear");
    }
    script_free(1 << 12);
    record_alloc((struct space_id){.kind = SPOOL_TORCH_CPU}, 1 << 16, 128);
    record_late_shape((struct late_shape){1 << 16, 128, 128, .shape = {"int32", sizes, 2}});
    record_late_shape((struct late_shape){1 << 16, .storage = 8});
    record_late_shape((struct late_shape){1 << 16, 128, 128, .storage = 8});
    script_failure(1 << 30, PHASE_FACT_BACKWARD, 2, 0, "bool", sizes, 0);
}
