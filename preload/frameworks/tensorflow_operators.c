#include "tensorflow_operators.h"

#include <errno.h>
#include <string.h>

#include "forward.h"
#include "record/operators.h"
#include "record/record.h"
#include "record/settings.h"
#include "symbols.h"

/* The start of the annotation that TensorFlow keeps for its own memory profiler, whether or not
 * that is running. The operator's name was a C string before it became a std::string_view. */
union annotation {
    const char *c_string;
    struct {
        size_t length;
        const char *text;
    };
};

/* Distinguishes the two layouts: no string lies below this address, and no name is this long. */
#define LOWEST_ADDRESS 0x10000

static const union annotation *this_threads_annotation(const void *framework)
{
    static const union annotation *(*_Atomic get)(void);
    static atomic_bool is_missing;

    if (!get && !is_missing) {
        get = framework_symbol(TSL_ANNOTATION, framework);
        if (!get && !atomic_exchange(&is_missing, true))
            record_notice("This version of TensorFlow does not tell which operator it is running, "
                          "so its tensors have no operator names.");
    }

    /* A thread's first call may allocate. */
    int saved = errno;
    bool was_muted = record_mute();
    const union annotation *annotation = get ? get() : NULL;
    record_unmute(was_muted);
    errno = saved;
    return annotation;
}

static bool starts_with(const char *text, const char *end, const char *prefix)
{
    return (size_t)(end - text) >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

/* An operator's name is a path of scopes, separated by slashes. */
static unsigned traits_of(const char *name, const char *end)
{
    for (const char *slash; (slash = memchr(name, '/', (size_t)(end - name))); name = slash + 1) {
        if (starts_with(name, end, "gradient_tape/") || starts_with(name, end, "gradients/"))
            return OPERATOR_BACKWARD;
    }
    return 0;
}

bool begin_tensorflow_operator(const void *framework)
{
    if (!record_is_on() || settings.stacks == STACKS_NONE)
        return false;
    borrow_stack();

    const union annotation *annotation = this_threads_annotation(framework);
    if (!annotation || !annotation->length)
        return false;

    bool is_view = annotation->length < LOWEST_ADDRESS;
    const char *name = is_view ? annotation->text : annotation->c_string;
    size_t length = is_view ? annotation->length : strlen(name);

    operator_begin(name, length, traits_of(name, name + length), __builtin_frame_address(0));
    return true;
}

/* ---- The calls of TensorFlow's C API that wait for its threads */

static void end_loan(const uint64_t *loan)
{
    take_back_stack(*loan);
}

#define LEND_STACK() __attribute__((cleanup(end_loan), unused)) uint64_t loan = lend_stack()

FRAMEWORK_HOOK(void, execute, "TFE_Execute",
               (void *operation, void *results, int *result_count, void *status),
               (operation, results, result_count, status))
{
    LEND_STACK();

    real(operation, results, result_count, status);
}

FRAMEWORK_HOOK(void, run_session, "TF_SessionRun",
               (void *session, const void *options, const void *inputs, const void *input_values,
                int input_count, const void *outputs, void *output_values, int output_count,
                const void *targets, int target_count, void *metadata, void *status),
               (session, options, inputs, input_values, input_count, outputs, output_values,
                output_count, targets, target_count, metadata, status))
{
    LEND_STACK();

    real(session, options, inputs, input_values, input_count, outputs, output_values, output_count,
         targets, target_count, metadata, status);
}
