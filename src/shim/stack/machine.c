#include "shim/stack/machine.h"

#include "shim/base/os.h"

#include <string.h>
#include <sys/auxv.h>

uintptr_t machine_call_target(uintptr_t return_address)
{
    int32_t word;
    memcpy(&word, (const char *)return_address - sizeof word, sizeof word);
#ifdef __x86_64__
    const uint8_t CALL = 0xe8;
    bool is_direct = *((const uint8_t *)return_address - MACHINE_CALL_SIZE) == CALL;
    return is_direct ? return_address + (uintptr_t)(intptr_t)word : 0;
#else
    const uint32_t BL = 0x25;
    intptr_t offset = (int32_t)((uint32_t)word << 6) >> 4;
    return (uint32_t)word >> 26 == BL ? return_address - MACHINE_CALL_SIZE + (uintptr_t)offset : 0;
#endif
}

bool machine_sets_frame_pointer(uintptr_t function, uintptr_t limit)
{
    enum { LONGEST_PROLOGUE = 32 };
#ifdef __x86_64__
    static const uint8_t CODE[] = {0x48, 0x89, 0xe5}; /* mov %rsp, %rbp */
#else
    static const uint8_t CODE[] = {0xfd, 0x03, 0x00, 0x91}; /* mov x29, sp */
#endif
    for (uintptr_t at = function; at < function + LONGEST_PROLOGUE && at + sizeof CODE <= limit;
         at++)
        if (memcmp((const void *)at, CODE, sizeof CODE) == 0)
            return true;
    return false;
}

uintptr_t machine_vector_granules(void)
{
#ifdef __aarch64__
    if (getauxval(AT_HWCAP) & HWCAP_SVE) {
        register uintptr_t count __asm__("x0");
        __asm__ volatile(".inst 0x04e0e3e0" : "=r"(count)); /* cntd x0 */
        return count;
    }
#endif
    return 0;
}

static bool has_code(uintptr_t address, const uint8_t *code, size_t size)
{
    const uintptr_t first = address & ~3UL, last = (address + size - 1) & ~3UL;
    return os_is_readable(first) && (first >> 12 == last >> 12 || os_is_readable(last)) &&
           memcmp((const void *)address, code, size) == 0;
}

bool machine_returns_to_init(uintptr_t address)
{
#ifdef __x86_64__
    /* je; call *%rax; and from `address` on: add $8, %rsp; ret */
    static const uint8_t CODE[] = {0x74, 0x02, 0xff, 0xd0, 0x48, 0x83, 0xc4, 0x08, 0xc3};
    return has_code(address - 4, CODE, sizeof CODE);
#else
    (void)address;                                          /* There it has a frame record. */
    return false;
#endif
}

bool machine_is_signal_return(uintptr_t address)
{
    /* The rt_sigreturn system call. */
#ifdef __x86_64__
    static const uint8_t CODE[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
#else
    static const uint8_t CODE[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};
#endif
    return has_code(address, CODE, sizeof CODE);
}

uintptr_t machine_signal_slot(uintptr_t sp, int number)
{
#ifdef __x86_64__
    static const uint8_t PLACES[MACHINE_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return sp + offsetof(ucontext_t, uc_mcontext.gregs) + sizeof(uintptr_t) * PLACES[number];
#else
    /* sp and pc follow x30, in the order of their numbers. */
    return sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) +
           sizeof(uintptr_t) * (size_t)number;
#endif
}

void machine_interrupted(const ucontext_t *context, struct machine_state *state)
{
#ifdef __x86_64__
    uintptr_t frame = (uintptr_t)context;
#else
    uintptr_t frame = (uintptr_t)context - sizeof(siginfo_t);
#endif
    for (int number = 0; number < MACHINE_REGISTERS; number++)
        state->value[number] = *(const uintptr_t *)machine_signal_slot(frame, number);
    state->value[MACHINE_PC]++;
    state->known = MACHINE_BIT(MACHINE_REGISTERS) - 1;
}

/* The kernel starts a handler with two arguments that point into the frame on top of its stack. */
const ucontext_t *machine_context_behind(const ucontext_t *context)
{
#ifdef __x86_64__
    enum { KERNELS_CONTEXT_SIZE = 304 };
    const greg_t *registers = context->uc_mcontext.gregs;
    uintptr_t behind = (uintptr_t)registers[REG_RSP] + sizeof behind;
    bool is_starting = (uintptr_t)registers[REG_RDX] == behind &&
                       (uintptr_t)registers[REG_RSI] == behind + KERNELS_CONTEXT_SIZE;
#else
    const mcontext_t *registers = &context->uc_mcontext;
    uintptr_t behind = registers->sp + sizeof(siginfo_t);
    bool is_starting = registers->regs[1] == registers->sp && registers->regs[2] == behind &&
                       machine_is_signal_return(registers->regs[30]);
#endif
    return is_starting && os_is_readable(behind) &&
                   os_is_readable((uintptr_t) &
                                  ((const ucontext_t *)behind)->uc_mcontext + 8 * MACHINE_REGISTERS)
               ? (const ucontext_t *)behind
               : NULL;
}

enum { LONGEST_CALL = 7, LONGEST_STUB = 8 };

#ifdef __x86_64__
/* Opcode 0xff with 2 in the middle field of the next byte, and up to five more bytes. */
static bool follows_indirect_call(const uint8_t *after)
{
    for (int length = 2; length <= LONGEST_CALL; length++)
        if (after[-length] == 0xff && (after[1 - length] & 0x38) == 0x10)
            return true;
    return false;
}

/* A jump through the GOT, perhaps after endbr64 and a prefix. */
static bool is_linker_stub(const uint8_t *code)
{
    code += code[0] == 0xf3 ? 4 : 0;
    code += code[0] == 0xf2;
    return code[0] == 0xff && code[1] == 0x25;
}
#else
static bool follows_indirect_call(const uint8_t *after)
{
    return ((const uint32_t *)after)[-1] >> 10 == 0xd63f0000 >> 10; /* blr */
}

static bool is_linker_stub(const uint8_t *code)
{
    return (*(const uint32_t *)code & 0x9f00001f) == 0x90000010; /* adrp x16 */
}
#endif

enum machine_call machine_judge_call(uintptr_t return_address, uintptr_t function, uintptr_t start,
                                     uintptr_t end)
{
    if (return_address < start + LONGEST_CALL || return_address > end)
        return MACHINE_NO_CALL;
    uintptr_t target = machine_call_target(return_address);
    if (target == function)
        return MACHINE_CALLS;
    if (target && target >= start && target < end - LONGEST_STUB)
        return is_linker_stub((const uint8_t *)target) ? MACHINE_MAY_CALL : MACHINE_CALLS_OTHER;
    return follows_indirect_call((const uint8_t *)return_address) ? MACHINE_MAY_CALL
                                                                  : MACHINE_NO_CALL;
}
