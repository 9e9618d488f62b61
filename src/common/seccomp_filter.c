#include "common/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static uint32_t calculate(unsigned operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return right ? left / right : 0;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << (right & 31);
    case BPF_RSH:
        return left >> (right & 31);
    default:
        return -left;
    }
}

static uint32_t jump_length(const struct sock_filter *jump, uint32_t left, uint32_t right)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return left == right ? jump->jt : jump->jf;
    case BPF_JGT:
        return left > right ? jump->jt : jump->jf;
    case BPF_JGE:
        return left >= right ? jump->jt : jump->jf;
    case BPF_JSET:
        return left & right ? jump->jt : jump->jf;
    default:
        return jump->k;
    }
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *call,
                     const uint32_t *memory)
{
    uint32_t word = step->k;
    if (BPF_MODE(step->code) == BPF_ABS && word <= sizeof *call - sizeof word)
        memcpy(&word, (const char *)call + step->k, sizeof word);
    else if (BPF_MODE(step->code) == BPF_MEM)
        word = memory[word % BPF_MEMWORDS];
    else if (BPF_MODE(step->code) == BPF_LEN)
        word = sizeof *call;
    return word;
}

/* Classic BPF. The kernel has yet to check the program, so no operand is trusted. */
static uint32_t verdict_of(const struct sock_fprog *program, const struct seccomp_data *call)
{
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    for (size_t at = 0; at < program->len; at++) {
        const struct sock_filter *step = &program->filter[at];
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            a = load(step, call, memory);
            break;
        case BPF_LDX:
            x = load(step, call, memory);
            break;
        case BPF_ST:
        case BPF_STX:
            memory[step->k % BPF_MEMWORDS] = BPF_CLASS(step->code) == BPF_ST ? a : x;
            break;
        case BPF_ALU:
            a = calculate(BPF_OP(step->code), a, operand);
            break;
        case BPF_JMP:
            at += jump_length(step, a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        default:
            a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x;
        }
    }
    return SECCOMP_RET_KILL;
}

bool seccomp_filter_allows(const struct sock_fprog *program, long number,
                           const long arguments[OS_ARGUMENTS])
{
    struct seccomp_data call = {(int)number, ARCHITECTURE, (uintptr_t)os_call, {0}};
    memcpy(call.args, arguments, sizeof call.args);
    uint32_t action = verdict_of(program, &call) & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}
