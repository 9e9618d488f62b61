/* Reads .eh_frame: for one address, where the function keeps its caller's registers. */
#pragma once

#include "shim/modules.h"
#include "shim/unwind/machine.h"

enum cfi_place {
    CFI_SAME,
    CFI_UNDEFINED,
    CFI_AT_OFFSET, /* from the frame address (CFA) */
    CFI_IS_OFFSET,
    CFI_IN_REGISTER,
    CFI_AT_EXPRESSION,
    CFI_IS_EXPRESSION,
};

struct cfi_row {
    const uint8_t *cfa_expression; /* a block with its length in front; NULL: register + offset */
    uint64_t cfa_register;
    int64_t cfa_offset;
    uint8_t place[MACHINE_REGISTERS];
    int64_t operand[MACHINE_REGISTERS]; /* an offset, a register or the address of a block */
};

enum { CFI_REMEMBERED_ROWS = 6 };

/* Too large for the caller's stack, so it lives in the walker's workspace. */
struct cfi_frame {
    struct cfi_row row;
    uintptr_t function;
    unsigned return_register;
    bool is_signal_frame;
    struct cfi_row initial, remembered[CFI_REMEMBERED_ROWS];
};

/* Returns false if the module has no rules for `address` that we understand. */
bool cfi_find(const struct module *module, uintptr_t address, struct cfi_frame *frame);
