/* What the walker knows about the processor. Registers have their DWARF numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__) && defined(__LP64__)
enum { MACHINE_FP = 6, MACHINE_SP = 7, MACHINE_PC = 16, MACHINE_REGISTERS = 17 };
enum { MACHINE_RED_ZONE = 128 };
#elif defined(__aarch64__) && defined(__LP64__)
enum { MACHINE_FP = 29, MACHINE_SP = 31, MACHINE_PC = 32, MACHINE_REGISTERS = 33 };
enum { MACHINE_RED_ZONE = 0 };
#else
#error "the shim supports x86-64 and AArch64"
#endif

struct machine_state {
    uintptr_t value[MACHINE_REGISTERS];
    uint64_t known; /* a bit for each register */
};

#define MACHINE_BIT(number) (1UL << (number))
#define MACHINE_FRAME_BITS                                                                         \
    (MACHINE_BIT(MACHINE_FP) | MACHINE_BIT(MACHINE_SP) | MACHINE_BIT(MACHINE_PC))

/* Stores the callee-saved registers. The state describes the calling function's frame, so it can
 * be walked only until that function returns. */
static inline __attribute__((always_inline)) void machine_capture(struct machine_state *state)
{
#ifdef __x86_64__
    __asm__ volatile("movq %%rbx, 24(%0)\n\tmovq %%rbp, 48(%0)\n\tmovq %%rsp, 56(%0)\n\t"
                     "movq %%r12, 96(%0)\n\tmovq %%r13, 104(%0)\n\tmovq %%r14, 112(%0)\n\t"
                     "movq %%r15, 120(%0)\n\tleaq (%%rip), %%rax\n\tmovq %%rax, 128(%0)"
                     :
                     : "r"(state->value)
                     : "rax", "memory");
    state->known = MACHINE_FRAME_BITS | MACHINE_BIT(3) | 0xfUL << 12;
#else
    __asm__ volatile("stp x19, x20, [%0, 152]\n\tstp x21, x22, [%0, 168]\n\t"
                     "stp x23, x24, [%0, 184]\n\tstp x25, x26, [%0, 200]\n\t"
                     "stp x27, x28, [%0, 216]\n\tstp x29, x30, [%0, 232]\n\t"
                     "mov x16, sp\n\tadr x17, .\n\tstp x16, x17, [%0, 248]"
                     :
                     : "r"(state->value)
                     : "x16", "x17", "memory");
    state->known = MACHINE_FRAME_BITS | 0xfffUL << 19;
#endif
}

/* Sets the state to the caller of the function whose frame pointer is `frame`. On AArch64 that
 * pointer does not tell where the frame ends, so this returns false. */
static inline bool machine_caller_of(const void *frame, struct machine_state *state)
{
#ifdef __x86_64__
    const uintptr_t *record = frame;
    state->value[MACHINE_FP] = record[0];
    state->value[MACHINE_PC] = record[1];
    state->value[MACHINE_SP] = (uintptr_t)&record[2];
    state->known = MACHINE_FRAME_BITS;
    return true;
#else
    (void)frame, (void)state;
    return false;
#endif
}

/* Removes the signature from a return address. */
static inline uintptr_t machine_strip(uintptr_t address)
{
#ifdef __aarch64__
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link)); /* xpaclri, which older processors ignore */
    return link;
#else
    return address;
#endif
}

#ifdef __x86_64__
enum { MACHINE_CALL_SIZE = 5 };
#else
enum { MACHINE_CALL_SIZE = 4 };
#endif

/* Where the direct call before a return address goes, or 0 if there is no such call. */
uintptr_t machine_call_target(uintptr_t return_address);

/* Whether the function begins by setting the frame pointer. It reads no further than `limit`. */
bool machine_sets_frame_pointer(uintptr_t function, uintptr_t limit);

/* DWARF's number for the length of AArch64's scalable vectors, in units of 8 bytes. */
enum { MACHINE_VECTOR_GRANULES = 46 };

/* Its value, or 0 if the processor has no such register. */
uintptr_t machine_vector_granules(void);

/* Whether `address` follows the call of __gmon_start__ in an object's _init, which has no unwind
 * rules and a frame of two words. */
bool machine_returns_to_init(uintptr_t address);

/* Whether `address` is the code that a signal handler returns to. */
bool machine_is_signal_return(uintptr_t address);

/* Where the kernel saved a register, in the signal frame at `sp`. */
uintptr_t machine_signal_slot(uintptr_t sp, int number);

/* The registers that a signal interrupted. The pc gains 1, to read like a return address. */
void machine_interrupted(const ucontext_t *context, struct machine_state *state);

/* What the instruction before a return address says of whether it called `function`. It reads code
 * only from `start` to `end`. */
enum machine_call { MACHINE_NO_CALL, MACHINE_CALLS_OTHER, MACHINE_MAY_CALL, MACHINE_CALLS };
enum machine_call machine_judge_call(uintptr_t return_address, uintptr_t function, uintptr_t start,
                                     uintptr_t end);

/* If `context` stands at the very start of a signal handler, what that one interrupted; or NULL. */
const ucontext_t *machine_context_behind(const ucontext_t *context);
