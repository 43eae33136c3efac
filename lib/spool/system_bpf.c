#include "spool/system_bpf.h"

#include <stdbool.h>
#include <string.h>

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

uint32_t run_filter(const struct sock_filter *program, size_t length,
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
