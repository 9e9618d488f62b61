#include "shim/stack/walker.h"

#include "shim/base/os.h"
#include "shim/base/tuning.h"
#include "shim/stack/step.h"

enum { LARGEST_GUESSED_FRAME = 1 << 20, LARGEST_SEARCHED_FRAME = 4096 };

/* The slot of a frame that was reached by a general step. It never holds that frame's pc. */
static const uintptr_t NOWHERE;

/* The walk stands at `frame`, of which pc, sp, fp and the two slots are filled in. */
struct walk {
    struct workspace *workspace;
    struct stack_view view;
    struct unwind_frame *frame;
    const struct unwind_frame *twin; /* the memo's innermost frame that may still match */
    unsigned kept;                   /* frames taken over from the memo */
    int room;                        /* for frames that are not hidden */
};

/* Higher than any stack, so that the search for a twin stops there. */
static const struct unwind_frame NO_TWIN = {.sp = UINTPTR_MAX};

/* Returns the innermost frame outside `twin` whose words have changed, or NULL. Unlike a walk's,
 * these loads do not wait for one another. */
static inline const struct unwind_frame *innermost_change(const struct unwind_frame *memo,
                                                          const struct unwind_frame *twin)
{
    while (twin-- != memo)
        if (machine_strip(*twin->pc_slot) != twin->pc || *twin->fp_slot != twin->fp)
            return twin;
    return NULL;
}

/* Whether the rest of the stack is the memo's. `twin` has the sp and pc of `frame`. */
static inline bool take_over(struct walk *walk, const struct unwind_frame *frame,
                             const struct unwind_frame **twin, int room)
{
    const struct unwind_frame *memo = walk->workspace->stack.frames, *match = *twin;
    if (match->needs_fp && match->fp != frame->fp)
        return false;
    *twin = innermost_change(memo, match);
    if (*twin)
        return false;
    *twin = &NO_TWIN;
    unsigned outer = (unsigned)(match - memo);
    if (match->depth - !frame->rule.is_hidden > room ||
        frame - walk->workspace->fresh + outer >= walk->workspace->capacity)
        return false;
    walk->kept = outer;
    return true;
}

enum outcome { TOOK_OVER, TOO_DEEP, NEEDS_CARE };

/* The loop that nearly all frames take: plain rules, and words within the view. It stops at the
 * first frame that needs more, with that frame's rule filled in. */
static inline __attribute__((always_inline)) enum outcome walk_plainly(struct walk *walk,
                                                                       bool thorough)
{
    struct unwind_frame *frame = walk->frame;
    const struct unwind_frame *const last = walk->workspace->fresh + walk->workspace->capacity - 1;
    const struct unwind_frame *twin = walk->twin;
    uintptr_t pc = frame->pc, sp = frame->sp, fp = frame->fp;
    /* The stack pointer only rises, so its lower bound is checked once. */
    const uintptr_t high = sp >= walk->view.low ? walk->view.high : 0;
    int room = walk->room;
    enum outcome outcome = NEEDS_CARE;
    for (;;) {
        const union rule rule = {frame->rule.bits = rules_find(pc, &walk->workspace->cfi)};
        if (UNLIKELY((LIKELY(!rule.is_hidden) && --room < 0) || frame == last)) {
            outcome = TOO_DEEP;
            break;
        }
        while (twin->sp < sp)
            twin = twin == walk->workspace->stack.frames ? &NO_TWIN : twin - 1;
        if (UNLIKELY(twin->pc == pc) && twin->sp == sp && take_over(walk, frame, &twin, room)) {
            outcome = TOOK_OVER;
            break;
        }

        const uintptr_t *end = (const uintptr_t *)sp + rule.size;
        if (thorough || UNLIKELY(rule.kind != RULE_FROM_SP)) {
            end = (const uintptr_t *)fp + rule.size;
            if (thorough || rule.kind != RULE_FROM_FP || (uintptr_t)end <= sp ||
                (uintptr_t)(end - rule.pc_slot) < sp || (uintptr_t)(end - rule.fp_slot) < sp)
                break;
        }
        const uintptr_t *pc_slot = end - rule.pc_slot;
        if (UNLIKELY((uintptr_t)end > high || !unwind_may_be_code(pc = machine_strip(*pc_slot))))
            break;
        frame++;
        frame->pc = pc;
        frame->sp = sp = (uintptr_t)end;
        frame->pc_slot = pc_slot;
        frame->fp_slot = NULL;
        if (rule.fp_slot) {
            frame->fp_slot = end - rule.fp_slot;
            fp = *frame->fp_slot;
        }
        frame->fp = fp;
    }
    walk->frame = frame;
    walk->twin = twin;
    walk->room = room;
    return outcome;
}

/* The same step as walk_plainly's, with each word checked. Fills in the frame after `frame`. */
static enum step_result step_by_rule(struct stack_view *view, struct unwind_frame *frame)
{
    const union rule rule = frame->rule;
    struct unwind_frame *caller = frame + 1;
    uintptr_t end = (rule.kind == RULE_FROM_SP ? frame->sp : frame->fp) + 8UL * rule.size;
    if (end <= frame->sp || (rule.kind == RULE_GUESS && end - frame->sp > LARGEST_GUESSED_FRAME))
        return STEP_FAILED;
    caller->sp = end;
    caller->fp = frame->fp;
    caller->pc_slot = (const uintptr_t *)end - rule.pc_slot;
    caller->fp_slot = rule.fp_slot ? (const uintptr_t *)end - rule.fp_slot : NULL;
    if (!stack_view_read(view, (uintptr_t)caller->pc_slot, &caller->pc) ||
        (rule.fp_slot && !stack_view_read(view, (uintptr_t)caller->fp_slot, &caller->fp)))
        return STEP_FAILED;
    caller->pc = machine_strip(caller->pc);
    return STEP_DONE;
}

static void place_frame(struct unwind_frame *frame, const struct machine_state *state)
{
    frame->pc = state->value[MACHINE_PC];
    frame->sp = state->value[MACHINE_SP];
    frame->fp = state->value[MACHINE_FP];
    frame->pc_slot = &NOWHERE;
    frame->fp_slot = NULL;
}

/* Steps with every register in states[0], which describes `frame` if `is_current`. */
static enum step_result step_generally(struct walk *walk, struct unwind_frame *frame,
                                       bool is_current)
{
    struct workspace *workspace = walk->workspace;
    struct machine_state *state = &workspace->states[0], *caller = &workspace->states[1];
    if (!is_current) {
        state->value[MACHINE_PC] = frame->pc;
        state->value[MACHINE_SP] = frame->sp;
        state->value[MACHINE_FP] = frame->fp;
        state->known = MACHINE_FRAME_BITS;
    }
    enum step_result result = STEP_FAILED;
    if (frame->rule.kind == RULE_SIGNAL_CONTEXT)
        result = step_by_signal_context(&walk->view, state, caller);
    else if (rules_read_cfi(frame->rule.module, frame->pc - 1, &workspace->cfi))
        result = step_by_cfi(&workspace->cfi, &walk->view, state, caller);
    if (result != STEP_DONE)
        return result;
    /* A signal handler may have a stack of its own, anywhere. */
    if (!frame->rule.is_signal && caller->value[MACHINE_SP] < frame->sp)
        return STEP_FAILED;
    *state = *caller;
    place_frame(frame + 1, state);
    frame[1].pc += frame->rule.is_signal;
    return STEP_DONE;
}

/* Whether a word between the stack and frame pointers could be a return address into compiled code.
 * A stale word does little harm: a whole stack is marked as cut. */
static bool may_hold_return_address(struct walk *walk, const struct unwind_frame *frame)
{
    if (frame->fp - frame->sp > LARGEST_SEARCHED_FRAME)
        return true;
    for (uintptr_t at = frame->sp, word; at < frame->fp; at += sizeof word) {
        if (!stack_view_read(&walk->view, at, &word))
            return true;
        word = machine_strip(word);
        uint32_t id = modules_find(word);
        if (id && word > modules_at(id)->record.text_start &&
            word < modules_at(id)->record.text_end &&
            (union rule){rules_find(word, &walk->workspace->cfi)}.kind != RULE_GUESS)
            return true;
    }
    return false;
}

/* Whether a guessed step may have passed over a caller, as it does if a function with no CFI has
 * not set the frame pointer. JIT code does set it, and has many frames, so outside modules only one
 * cheap test is made: JIT code is never the target of a direct call within a module. */
static __attribute__((noinline)) bool may_have_skipped(struct walk *walk)
{
    const struct unwind_frame *frame = walk->frame;
    if (!unwind_may_be_code(frame[1].pc) || (!frame->rule.module && modules_failures()))
        return true;
    if (frame->rule.module)
        return may_hold_return_address(walk, frame);
    const union rule rule = {rules_find(frame[1].pc, &walk->workspace->cfi)};
    const struct record_module *caller = rule.module ? &modules_at(rule.module)->record : NULL;
    if (!caller || frame[1].pc < caller->text_start + MACHINE_CALL_SIZE ||
        frame[1].pc > caller->text_end)
        return false;
    uintptr_t target = machine_call_target(frame[1].pc);
    return target >= caller->text_start && target < caller->text_end &&
           machine_sets_frame_pointer(target, caller->text_end);
}

/* Walks from states[0]. A thorough walk keeps every register, at twenty times the cost; the usual
 * one returns false if it turns out to need one that it has let go. */
static inline __attribute__((always_inline)) bool walk_stack(struct workspace *workspace,
                                                             bool thorough)
{
    struct walk walk = {.workspace = workspace,
                        .frame = workspace->fresh,
                        .twin = &NO_TWIN,
                        .room = (int)workspace->depth};
    place_frame(walk.frame, &workspace->states[0]);
    walk.view = stack_view_open(walk.frame->sp);
    uintptr_t top = walk.view.is_own ? walk.view.high : 0;
    uint32_t generation = __atomic_load_n(&modules_generation, __ATOMIC_ACQUIRE);
    if (!thorough && top && workspace->memo_top == top && workspace->memo_generation == generation)
        walk.twin = &workspace->stack.frames[workspace->stack.count - 1];

    const struct unwind_frame *described = walk.frame; /* by states[0] */
    enum record_cut cut = RECORD_WHOLE;
    bool is_doubtful = false;
    for (;; walk.frame++) {
        enum outcome outcome = walk_plainly(&walk, thorough);
        if (outcome == TOO_DEEP)
            cut = RECORD_CUT_DEPTH;
        unsigned kind = walk.frame->rule.kind;
        if (outcome != NEEDS_CARE || kind == RULE_OUTERMOST)
            break;

        enum step_result result;
        if (kind == RULE_GUESS || (kind < RULE_GUESS && !thorough)) {
            result = step_by_rule(&walk.view, walk.frame);
            is_doubtful |= kind == RULE_GUESS && result == STEP_DONE && may_have_skipped(&walk);
        } else {
            result = step_generally(&walk, walk.frame, described == walk.frame);
            described = walk.frame + 1;
        }
        if (result == STEP_NEEDS_REGISTER && !thorough)
            return false;
        if (result != STEP_DONE || !unwind_may_be_code(walk.frame[1].pc)) {
            cut = result == STEP_DONE && !walk.frame[1].pc ? RECORD_WHOLE : RECORD_CUT_UNWIND;
            top = 0;
            break;
        }
    }
    if (is_doubtful && cut == RECORD_WHOLE)
        cut = RECORD_CUT_UNWIND;
    unsigned found = (unsigned)(walk.frame - workspace->fresh) + (cut != RECORD_CUT_DEPTH);
    workspace_assemble(workspace, walk.kept, found, cut);
    /* Only a whole stack that ends within the thread's own can be checked without probing. */
    workspace->memo_top = cut == RECORD_WHOLE && workspace->stack.frames[0].sp <= top ? top : 0;
    workspace->memo_generation = generation;
    return true;
}

static __attribute__((noinline, cold)) void walk_thoroughly(struct workspace *workspace)
{
    machine_capture(&workspace->states[0]);
    walk_stack(workspace, true);
}

void walker_walk(struct workspace *workspace, const void *origin)
{
    if (!machine_caller_of(origin, &workspace->states[0]))
        machine_capture(&workspace->states[0]);
    if (!walk_stack(workspace, false))
        walk_thoroughly(workspace);
}

void walker_walk_interrupted(struct workspace *workspace, const ucontext_t *context)
{
    struct machine_state *state = &workspace->states[0];
    machine_interrupted(context, state);
    /* Unlike a caller's, this stack pointer may be in a page that is not there. */
    uintptr_t sp = state->value[MACHINE_SP];
    if ((sp < thread_self.stack_low || sp >= thread_self.stack_high) &&
        !os_is_readable(sp & -sizeof sp)) {
        place_frame(workspace->fresh, state);
        workspace->fresh->rule.bits = rules_find(workspace->fresh->pc, &workspace->cfi);
        workspace_assemble(workspace, 0, 1, RECORD_CUT_UNWIND);
        workspace->memo_top = 0;
        return;
    }
    for (bool thorough = false; !walk_stack(workspace, thorough); thorough = true)
        machine_interrupted(context, state);
}
