#include "shim/stack/machine.h"

#include "shim/base/os.h"

#include <string.h>
#include <ucontext.h>

bool machine_is_signal_return(uintptr_t address)
{
    /* The rt_sigreturn system call. */
#ifdef __x86_64__
    static const uint8_t CODE[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
#else
    static const uint8_t CODE[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};
#endif
    const uintptr_t first = address & ~3UL, last = (address + sizeof CODE - 1) & ~3UL;
    return os_is_readable(first) && (first >> 12 == last >> 12 || os_is_readable(last)) &&
           memcmp((const void *)address, CODE, sizeof CODE) == 0;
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
