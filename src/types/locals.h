/* A thread's frames, and their variables that hold pointers. */
#pragma once

#include "target/core/core.h"
#include "target/peek.h"
#include "types/type.h"
#include "util/vector.h"

struct locals_frame {
    uintptr_t pc; /* Inside the instruction. */
    uintptr_t registers[TARGET_REGISTERS];
    uint32_t known; /* A bit for each register. */
    uintptr_t end;  /* The caller's stack pointer; 0 until the frame has been unwound. */
};

/* Sets the frame's `end`, and gives its caller. False if the frame is the last that can be found.
 */
bool locals_unwind(struct peek *peek, Dwarf_CFI *rules, uintptr_t bias, struct locals_frame *frame,
                   struct locals_frame *caller);

/* A variable lies at `address`; or, if that is 0, it is one word and has the `value`. */
struct local {
    const char *name;
    struct type *type;
    uintptr_t address, value;
};

NAMED_VECTOR(local_list, struct local);

/* Appends those of an unwound frame and of the calls that were inlined in it, outermost first. */
void locals_list(struct types *types, struct peek *peek, Dwarf_Die *unit, uintptr_t bias,
                 const struct locals_frame *frame, struct local_list *locals);
