#include "shim/base/seccomp.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

enum {
    MOST_FILTERS = 64, /* the bits of thread_self.filters_spared */
    /* What the kernel allows one thread. It is static, since a filter may forbid mmap. */
    MOST_INSTRUCTIONS = 32768,
    SMALLEST_PAGE = 4096,
};

static struct filter {
    struct sock_fprog program;
    bool is_in_force, is_for_all_threads;
} filters[MOST_FILTERS];

static struct sock_filter instructions[MOST_INSTRUCTIONS];
static unsigned filter_count, instruction_count;
static unsigned filters_in_force, filters_not_copied;

bool seccomp_has_own_filter(void)
{
    return __atomic_load_n(&filters_in_force, __ATOMIC_RELAXED);
}

/* prctl(PR_GET_SECCOMP) may itself be forbidden. The loader has needed these calls. */
static bool status_shows_filter(void)
{
    static const char SIGN[] = "\nSeccomp:\t2";
    int file = os_open("/proc/self/status", O_RDONLY, 0);
    if (file < 0)
        return true;
    char text[512];
    size_t matched = 0;
    for (long length; SIGN[matched] && (length = os_read(file, text, sizeof text)) > 0;)
        for (long i = 0; i < length && SIGN[matched]; i++)
            matched = text[i] == SIGN[matched] ? matched + 1 : text[i] == SIGN[0];
    os_close(file);
    return !SIGN[matched];
}

bool seccomp_has_inherited_filter(void)
{
    static bool is_known, has_filter;
    if (!is_known) {
        has_filter = status_shows_filter();
        is_known = true;
    }
    return has_filter;
}

static bool is_readable(const void *start, size_t size)
{
    uintptr_t page = (uintptr_t)start & -(uintptr_t)SMALLEST_PAGE;
    for (; page < (uintptr_t)start + size; page += SMALLEST_PAGE)
        if (os_probe(page) == OS_UNREADABLE)
            return false;
    return start;
}

bool seccomp_is_readable(const struct sock_fprog *program)
{
    return is_readable(program, sizeof *program) && program->len <= BPF_MAXINSNS &&
           is_readable(program->filter, program->len * sizeof *program->filter);
}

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

bool seccomp_allows(const struct sock_fprog *program, long number,
                    const long arguments[OS_ARGUMENTS])
{
    struct seccomp_data call = {(int)number, ARCHITECTURE, (uintptr_t)os_call, {0}};
    memcpy(call.args, arguments, sizeof call.args);
    uint32_t action = verdict_of(program, &call) & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

/* A filter binds the thread that installs it, and threads made later. So one that comes after a
 * thread's first call through here is spared that thread. Of any other we cannot tell. */
static uint64_t filters_spared(unsigned count)
{
    if (!thread_self.knows_filters) {
        thread_self.filters_spared = count < MOST_FILTERS ? ~0UL << count : 0;
        thread_self.knows_filters = true;
    }
    return thread_self.filters_spared;
}

static bool guard(long number, const long arguments[OS_ARGUMENTS])
{
    unsigned count = __atomic_load_n(&filter_count, __ATOMIC_ACQUIRE);
    uint64_t spared = filters_spared(count);
    for (unsigned id = 0; id < count && id < MOST_FILTERS; id++) {
        const struct filter *filter = &filters[id];
        if (__atomic_load_n(&filter->is_in_force, __ATOMIC_ACQUIRE) &&
            (filter->is_for_all_threads || !(spared >> id & 1)) &&
            !seccomp_allows(&filter->program, number, arguments))
            return false;
    }
    return !__atomic_load_n(&filters_not_copied, __ATOMIC_RELAXED);
}

void seccomp_start(void)
{
    os_set_guard(guard);
}

unsigned seccomp_add(const struct sock_fprog *program, bool is_for_all_threads)
{
    unsigned id = __atomic_fetch_add(&filter_count, 1, __ATOMIC_SEQ_CST);
    unsigned first = __atomic_fetch_add(&instruction_count, program->len, __ATOMIC_RELAXED);
    __atomic_fetch_add(&filters_in_force, 1, __ATOMIC_RELAXED);
    if (id >= MOST_FILTERS || first + program->len > MOST_INSTRUCTIONS) {
        __atomic_fetch_add(&filters_not_copied, 1, __ATOMIC_SEQ_CST);
        return MOST_FILTERS;
    }
    memcpy(&instructions[first], program->filter, program->len * sizeof *instructions);
    filters[id].program = (struct sock_fprog){program->len, &instructions[first]};
    filters[id].is_for_all_threads = is_for_all_threads;
    thread_self.filters_spared = filters_spared(id) & ~(1UL << id);
    __atomic_store_n(&filters[id].is_in_force, true, __ATOMIC_SEQ_CST);
    return id;
}

void seccomp_withdraw(unsigned id)
{
    if (id < MOST_FILTERS)
        __atomic_store_n(&filters[id].is_in_force, false, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_sub(&filters_not_copied, 1, __ATOMIC_SEQ_CST);
    __atomic_fetch_sub(&filters_in_force, 1, __ATOMIC_RELAXED);
}
