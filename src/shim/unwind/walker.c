/* The built-in walker. It follows only the stack and frame pointers, by cached rules, and stops as
 * soon as it meets a part of the previous stack that has not changed. */
#include "shim/unwind/step.h"
#include "shim/unwind/workspace.h"

enum { LARGEST_GUESSED_FRAME = 1 << 20 };

/* The slot of a frame that was reached by a general step. It never holds that frame's pc. */
static const uintptr_t NOWHERE;

struct cursor {
    uintptr_t pc, sp, fp;
    const uintptr_t *pc_slot, *fp_slot;
};

static inline __attribute__((always_inline)) bool
step_by_rule(union rule rule, struct stack_view *view, struct cursor *at)
{
    uintptr_t end = (rule.kind == RULE_FROM_SP ? at->sp : at->fp) + 8UL * rule.size;
    if (end <= at->sp || (rule.kind == RULE_GUESS && end - at->sp > LARGEST_GUESSED_FRAME))
        return false;
    at->sp = end;
    at->pc_slot = (const uintptr_t *)end - rule.pc_slot;
    at->fp_slot = rule.fp_slot ? (const uintptr_t *)end - rule.fp_slot : NULL;
    if (!stack_view_read(view, (uintptr_t)at->pc_slot, &at->pc) ||
        (rule.fp_slot && !stack_view_read(view, (uintptr_t)at->fp_slot, &at->fp)))
        return false;
    at->pc = machine_strip(at->pc);
    return true;
}

/* Steps states[0] with every register that it has, and moves the cursor along. */
static enum step_result step_generally(struct workspace *workspace, union rule rule,
                                       struct stack_view *view, struct cursor *at)
{
    struct machine_state *state = &workspace->states[0], *caller = &workspace->states[1];
    enum step_result result = STEP_FAILED;
    if (rule.kind == RULE_SIGNAL_CONTEXT)
        result = step_by_signal_context(view, state, caller);
    else if (cfi_find(modules_at(rule.module), at->pc - 1, &workspace->cfi))
        result = step_by_cfi(&workspace->cfi, view, state, caller);
    if (result != STEP_DONE)
        return result;
    /* A signal handler may have a stack of its own, anywhere. */
    if (!rule.is_signal && caller->value[MACHINE_SP] < at->sp)
        return STEP_FAILED;
    *state = *caller;
    *at = (struct cursor){state->value[MACHINE_PC] + rule.is_signal, state->value[MACHINE_SP],
                          state->value[MACHINE_FP], &NOWHERE, NULL};
    return STEP_DONE;
}

/* Returns the innermost of the first `count` frames whose words have changed, counting from 1, or
 * 0. Unlike a walk's, these loads do not wait for one another. */
static unsigned innermost_change(const struct unwind_frame *memo, unsigned count)
{
    for (const struct unwind_frame *frame = memo + count; frame-- > memo;)
        if (machine_strip(*frame->pc_slot) != frame->pc || *frame->fp_slot != frame->fp)
            return (unsigned)(frame - memo) + 1;
    return 0;
}

/* Walks from states[0]. A thorough walk keeps every register, at twenty times the cost; the usual
 * one returns false if it turns out to need one that it has let go. */
static inline __attribute__((always_inline)) bool walk(struct workspace *workspace, bool thorough)
{
    struct machine_state *state = &workspace->states[0];
    struct cursor at = {state->value[MACHINE_PC], state->value[MACHINE_SP],
                        state->value[MACHINE_FP], &NOWHERE, NULL};
    struct stack_view view = stack_view_open(at.sp);
    uintptr_t top = view.is_own ? view.high : 0;
    uint32_t generation = __atomic_load_n(&modules_generation, __ATOMIC_ACQUIRE);

    const struct unwind_frame *memo = workspace->stack.frames;
    bool has_memo =
        !thorough && top && workspace->memo_top == top && workspace->memo_generation == generation;
    unsigned candidates = has_memo ? workspace->stack.count : 0, kept = 0, found = 0, depth = 0;
    enum record_cut cut = RECORD_WHOLE;

    for (;;) {
        const union rule rule = rules_find(at.pc, &workspace->cfi);
        depth += !rule.is_hidden;
        if (depth > workspace->depth || found == workspace->capacity) {
            cut = RECORD_CUT_DEPTH;
            break;
        }
        struct unwind_frame *frame = &workspace->fresh[found++];
        frame->pc = at.pc;
        frame->rule = rule;
        frame->sp = at.sp;
        frame->fp = at.fp;
        frame->pc_slot = at.pc_slot;
        frame->fp_slot = at.fp_slot;

        while (candidates && memo[candidates - 1].sp < at.sp)
            candidates--;
        const struct unwind_frame *twin = candidates ? &memo[candidates - 1] : NULL;
        if (twin && twin->sp == at.sp && twin->pc == at.pc &&
            (!twin->needs_fp || twin->fp == at.fp)) {
            unsigned outer = candidates - 1, outer_depth = twin->depth - !rule.is_hidden;
            bool fits =
                depth + outer_depth <= workspace->depth && found + outer <= workspace->capacity;
            candidates = fits ? innermost_change(memo, outer) : 0;
            if (fits && !candidates) {
                kept = outer;
                break;
            }
        }

        if (rule.kind == RULE_OUTERMOST)
            break;
        enum step_result result;
        if (rule.kind == RULE_GUESS || (rule.kind < RULE_GUESS && !thorough)) {
            result = step_by_rule(rule, &view, &at) ? STEP_DONE : STEP_FAILED;
            state->known = 0;
        } else {
            if (!state->known) {
                state->value[MACHINE_PC] = at.pc;
                state->value[MACHINE_SP] = at.sp;
                state->value[MACHINE_FP] = at.fp;
                state->known = MACHINE_FRAME_BITS;
            }
            struct cursor moved = at; /* so that `at` can stay in registers */
            result = step_generally(workspace, rule, &view, &moved);
            at = moved;
            if (result == STEP_NEEDS_REGISTER && !thorough)
                return false;
        }
        /* Nothing is mapped in the first page, so such a return address ends a chain. */
        if (result != STEP_DONE || at.pc < 4096) {
            cut = result == STEP_DONE && !at.pc ? RECORD_WHOLE : RECORD_CUT_UNWIND;
            top = 0;
            break;
        }
    }
    workspace_assemble(workspace, kept, found, cut);
    /* Only a whole stack that ends within the thread's own can be checked without probing. */
    workspace->memo_top = cut == RECORD_WHOLE && memo[0].sp <= top ? top : 0;
    workspace->memo_generation = generation;
    return true;
}

static __attribute__((noinline, cold)) void walk_thoroughly(struct workspace *workspace)
{
    machine_capture(&workspace->states[0]);
    walk(workspace, true);
}

void walker_walk(struct workspace *workspace, const void *origin)
{
    if (!machine_caller_of(origin, &workspace->states[0]))
        machine_capture(&workspace->states[0]);
    if (!walk(workspace, false))
        walk_thoroughly(workspace);
}
