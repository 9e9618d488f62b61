/* Tells a hook its call site without unwinding. A stack is unwound once, and kept as a run of
 * checks: this word of the stack held this return address. Where a check fails, the word that is
 * found leads on to another run. Each check's place follows from the words that have matched, so a
 * stack that passes them all is the one that was unwound. Threads share the tree, and seldom
 * write to it. */
#pragma once

#include "shim/base/tuning.h"
#include "shim/loader/modules.h"
#include "shim/stack/machine.h"
#include "shim/stack/stack_view.h"

/* The frame of a function that the program has called, directly or through the shim's own. */
struct call_origin {
    const uintptr_t *record; /* the caller's frame pointer, and then the return address */
    const uintptr_t *end;    /* the caller's stack pointer */
};

#define CALL_ORIGIN ((struct call_origin){__builtin_frame_address(0), __builtin_dwarf_cfa()})

/* The call site's id, or 0 if the stack is new. */
unsigned call_tree_find(struct call_origin origin);

/* Unwinds the stack and adds it. Returns 0 if that cannot be done now, or there is no room. `size`
 * is that of the block, or CALL_TREE_FREE. */
#define CALL_TREE_FREE SIZE_MAX
unsigned call_tree_learn(struct call_origin origin, size_t size);

/* In a forked child. Needs the table lock. */
void call_tree_start_anew(void);
