#include "spool/system_filters.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

/* ---- Running a filter as the kernel would */

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

/* This and calculate() return false for an invalid instruction, which ends the filter with a
 * kill. */
static bool load(const struct machine *machine, struct sock_filter step,
                 const struct seccomp_data *call, uint32_t *target)
{
    unsigned mode = BPF_MODE(step.code);

    if (mode == BPF_ABS && step.k <= sizeof(*call) - sizeof(*target))
        memcpy(target, (const char *)call + step.k, sizeof(*target));
    else if (mode == BPF_MEM && step.k < BPF_MEMWORDS)
        *target = machine->memory[step.k];
    else if (mode == BPF_IMM || mode == BPF_LEN)
        *target = mode == BPF_IMM ? step.k : sizeof(*call);
    else
        return false;
    return true;
}

static bool calculate(unsigned operation, uint32_t *a, uint32_t operand)
{
    if (operation == BPF_ADD)
        *a += operand;
    else if (operation == BPF_SUB)
        *a -= operand;
    else if (operation == BPF_MUL)
        *a *= operand;
    else if (operation == BPF_DIV && operand)
        *a /= operand;
    else if (operation == BPF_AND)
        *a &= operand;
    else if (operation == BPF_OR)
        *a |= operand;
    else if (operation == BPF_XOR)
        *a ^= operand;
    else if (operation == BPF_LSH)
        *a <<= operand % 32;
    else if (operation == BPF_RSH)
        *a >>= operand % 32;
    else if (operation == BPF_NEG)
        *a = -*a;
    else
        return false;
    return true;
}

static uint32_t jump_distance(struct sock_filter step, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(step.code)) {
    case BPF_JEQ:
        return a == operand ? step.jt : step.jf;
    case BPF_JGT:
        return a > operand ? step.jt : step.jf;
    case BPF_JGE:
        return a >= operand ? step.jt : step.jf;
    case BPF_JSET:
        return a & operand ? step.jt : step.jf;
    default:
        return step.k;
    }
}

/* Returns the filter's verdict, or SECCOMP_RET_KILL_THREAD for a program that is not valid. */
static uint32_t run_filter(const struct sock_filter *program, size_t length,
                           const struct seccomp_data *call)
{
    struct machine machine = {0};
    bool is_valid = true;

    for (size_t at = 0; is_valid && at < length; at++) {
        struct sock_filter step = program[at];
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
        uint32_t *chosen = step.code & 1 ? &machine.x : &machine.a; /* of a load or a store */

        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
        case BPF_LDX:
            is_valid = load(&machine, step, call, chosen);
            break;
        case BPF_ST:
        case BPF_STX:
            is_valid = step.k < BPF_MEMWORDS;
            machine.memory[step.k % BPF_MEMWORDS] = *chosen;
            break;
        case BPF_ALU:
            is_valid = calculate(BPF_OP(step.code), &machine.a, operand);
            break;
        case BPF_JMP:
            at += jump_distance(step, machine.a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(step.code) == BPF_A ? machine.a : step.k;
        default:
            if (BPF_MISCOP(step.code) == BPF_TAX)
                machine.x = machine.a;
            else
                machine.a = machine.x;
        }
    }
    return SECCOMP_RET_KILL_THREAD;
}

/* ---- The known filters */

#define DIGITS "0123456789abcdef"
#define DIGITS_PER_STEP (2 * sizeof(struct sock_filter))

struct filter {
    const struct sock_filter *program;
    _Atomic size_t length;         /* 0 until it is complete, and once it is withdrawn */
    const void *_Atomic installer; /* a thread, or NULL for all */
};

static struct sock_filter steps[MAX_FILTER_STEPS];
static struct filter filters[MAX_FILTERS];
static _Atomic size_t step_count, filter_count;

/* Replaces filters for which there was no room. It is an invalid program, so it forbids every
 * call. */
static const struct sock_filter no_verdict = BPF_STMT(BPF_LD | BPF_IMM, 0);

/* A thread inherits the filters of the thread that created it. So a filter that another thread
 * installed for itself, after this thread's first system call, cannot apply to this thread. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    /* The number of filters at the thread's first call, plus 1. It is 0 before that call. */
    uint8_t filters_before : 7;
    uint8_t is_strict : 1;
} thread;

static size_t known_count(void)
{
    size_t count = atomic_load(&filter_count);

    return count < MAX_FILTERS ? count : MAX_FILTERS;
}

static struct sock_filter *take_steps(size_t length)
{
    size_t first = atomic_fetch_add(&step_count, length);

    return first + length <= MAX_FILTER_STEPS ? steps + first : NULL;
}

static struct filter *publish(const struct sock_filter *program, size_t length,
                              const void *installer)
{
    size_t index = atomic_fetch_add(&filter_count, 1);
    bool fits = program && index < MAX_FILTERS - 1;
    struct filter *filter = &filters[index < MAX_FILTERS ? index : MAX_FILTERS - 1];

    filter->program = fits ? program : &no_verdict;
    atomic_store(&filter->installer, fits ? installer : NULL);
    atomic_store(&filter->length, fits ? length : 1);
    return index < MAX_FILTERS - 1 ? filter : NULL;
}

struct filter *filters_add(const struct sock_filter *program, size_t length, bool for_all_threads)
{
    bool is_known = false;

    for (struct filter *filter = filters; filter < filters + known_count(); filter++) {
        bool is_same = atomic_load(&filter->length) == length &&
                       memcmp(filter->program, program, length * sizeof(*program)) == 0;

        /* A filter for all threads also gives them the caller's earlier filters. */
        if (for_all_threads || (is_same && atomic_load(&filter->installer) != &thread))
            atomic_store(&filter->installer, NULL);
        is_known |= is_same;
    }
    if (is_known)
        return NULL;

    struct sock_filter *copy = take_steps(length);
    if (copy)
        memcpy(copy, program, length * sizeof(*program));
    return publish(copy, length, for_all_threads ? NULL : &thread);
}

void filters_withdraw(struct filter *filter)
{
    if (filter)
        atomic_store(&filter->length, 0);
}

void filters_set_strict(bool is_strict)
{
    thread.is_strict = is_strict;
}

bool filters_are_strict(void)
{
    return thread.is_strict;
}

enum verdict filters_judge(const struct seccomp_data *call)
{
    enum verdict verdict = VERDICT_NONE;
    size_t count = known_count();

    if (thread.is_strict)
        return call->nr == SYS_read || call->nr == SYS_write ? VERDICT_SAFE : VERDICT_FORBIDDEN;
    if (!thread.filters_before)
        thread.filters_before = (count + 1) & 0x7F;
    for (size_t i = 0; i < count; i++) {
        size_t length = atomic_load(&filters[i].length);
        const void *installer = atomic_load(&filters[i].installer);

        if (!length || (installer && installer != &thread && i + 1 >= thread.filters_before))
            continue;

        uint32_t action = run_filter(filters[i].program, length, call) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG && action != SECCOMP_RET_ERRNO)
            return VERDICT_FORBIDDEN;
        verdict = VERDICT_SAFE;
    }
    return verdict;
}

/* Each filter's bytes in hexadecimal, and a comma after it. */
void filters_to_text(char text[FILTERS_TEXT_SIZE])
{
    for (size_t i = 0, count = known_count(); i < count; i++) {
        size_t size = atomic_load(&filters[i].length) * sizeof(struct sock_filter);
        const uint8_t *bytes = (const uint8_t *)filters[i].program;

        for (size_t at = 0; at < size && filters[i].program != &no_verdict; at++) {
            *text++ = DIGITS[bytes[at] >> 4];
            *text++ = DIGITS[bytes[at] & 15];
        }
        if (size)
            *text++ = ',';
    }
    *text = '\0';
}

static uint8_t value_of(char digit)
{
    return (uint8_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

void filters_from_text(const char *text)
{
    for (size_t digits; text && *text; text += digits + (text[digits] != '\0')) {
        digits = strspn(text, DIGITS);

        size_t length = digits / DIGITS_PER_STEP;
        uint8_t *bytes = length ? (uint8_t *)take_steps(length) : NULL;

        for (size_t at = 0; bytes && at < length * sizeof(struct sock_filter); at++)
            bytes[at] = (uint8_t)(value_of(text[2 * at]) << 4 | value_of(text[2 * at + 1]));
        publish((const void *)bytes, length, NULL);
    }
}
