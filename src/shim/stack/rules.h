/* For each return address, how to reach the caller, in one word. Rules are made once from the CFI
 * and kept in a cache that all threads share without a lock. */
#pragma once

#include "shim/stack/cfi.h"

enum rule_kind {
    RULE_FROM_SP, /* the frame ends `size` words above the stack pointer, and has both slots */
    RULE_FROM_FP, /* or above the frame pointer */
    RULE_GUESS,   /* no CFI, as in JIT code: RULE_FROM_FP if the frame pointer looks like one */
    RULE_OUTERMOST,
    RULE_GENERAL,        /* step_by_cfi */
    RULE_SIGNAL_CONTEXT, /* step_by_signal_context */
};

union rule {
    uint64_t bits;
    struct {
        uint16_t size;
        uint16_t fp_slot; /* words below the frame's end; 0 if the frame pointer is unchanged */
        uint16_t pc_slot : 13, kind : 3;
        uint16_t module : 14;
        uint16_t is_hidden : 1; /* the shim's, or operator new's: no part of the stack we report */
        uint16_t is_signal : 1;
    };
};

/* `check` is the address XOR the rule, so that a reader notices a half-written entry. */
struct rules_entry {
    uint64_t check, bits;
};

enum { RULES_SET_BITS = 14, RULES_WAYS = 2 };
extern struct rules_entry rules_cache[1 << RULES_SET_BITS][RULES_WAYS]
    __attribute__((visibility("hidden")));

/* Nearby code shares cache pages, so that a small program touches few. */
static inline struct rules_entry *rules_set(uintptr_t pc)
{
    return rules_cache[(pc ^ pc >> 13) >> 4 & ((1 << RULES_SET_BITS) - 1)];
}

/* The CFI at `address`, in the module with that id or, for 0, in registered generated code. */
bool rules_read_cfi(uint32_t module, uintptr_t address, struct cfi_frame *frame);

/* These return a rule's bits: given the union, gcc takes it apart and puts it together again. */
uint64_t rules_make(uintptr_t pc, struct cfi_frame *scratch);

static inline uint64_t rules_find(uintptr_t pc, struct cfi_frame *scratch)
{
    const struct rules_entry *set = rules_set(pc);
#pragma GCC unroll 2
    for (int way = 0; way < RULES_WAYS; way++) {
        union rule rule = {__atomic_load_n(&set[way].bits, __ATOMIC_ACQUIRE)};
        if (__builtin_expect((__atomic_load_n(&set[way].check, __ATOMIC_RELAXED) ^ rule.bits) ==
                                     pc &&
                                 __atomic_load_n(&modules_loaded[rule.module], __ATOMIC_RELAXED),
                             1))
            return rule.bits;
    }
    return rules_make(pc, scratch);
}
