/* Reads .eh_frame: for one address, where the function keeps its caller's registers. */
#pragma once

#include "shim/loader/modules.h"
#include "shim/stack/machine.h"

enum cfi_register_rule {
    CFI_SAME_VALUE,
    CFI_UNDEFINED,
    CFI_OFFSET, /* from the frame address (CFA) */
    CFI_VAL_OFFSET,
    CFI_REGISTER,
    CFI_EXPRESSION,
    CFI_VAL_EXPRESSION,
};

struct cfi_row {
    const uint8_t *cfa_expression; /* a block with its length in front; NULL: register + offset */
    uint64_t cfa_register;
    int64_t cfa_offset;
    uint8_t rule[MACHINE_REGISTERS];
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

/* In these, `module` bounds what is read. It is NULL for generated code. */

/* The FDE that may cover `address`, or NULL. With no search table it reads the whole section. */
const uint8_t *cfi_find_fde(const struct module *module, uintptr_t address);

/* Returns false if `fde` is NULL, or has no rules for `address` that we understand. */
bool cfi_read(const struct module *module, const uint8_t *fde, uintptr_t address,
              struct cfi_frame *frame);

struct cfi_function {
    const uint8_t *fde;
    uintptr_t start, end;
};

/* Reads the next FDE from `*at` on, and moves past it. Returns false at the section's end. */
bool cfi_next_function(const struct module *module, const uint8_t **at,
                       struct cfi_function *function);
