#include "shim/wall/blocked_stack.h"

#include "common/proc_text.h"
#include "shim/base/os.h"
#include "shim/stack/step.h"
#include "shim/stack/workspace.h"

enum { LARGEST_FRAME = 256 << 10, MOST_GUESSES = 64 };

static struct workspace *workspace;
static uintptr_t copy[STACK_VIEW_COPY_SIZE / sizeof(uintptr_t)];

enum blocked_state blocked_stack_locate(int id, struct proc_text_call *call)
{
    char path[48], line[256];
    emit_string(path, sizeof path, "/proc/self/task/%d/syscall", id);
    if (os_read_file(path, line, sizeof line) < 0)
        return BLOCKED_HIDDEN;
    return proc_text_call(line, call) ? BLOCKED_HERE : BLOCKED_NOT;
}

struct walk {
    struct stack_view view;
    struct machine_state state;
    unsigned count;
};

enum ending { AT_ROOT, AT_DEPTH, AT_FAILURE, AT_FRAME_POINTER /* which is not known */ };

static enum step_result step_by_frame_pointer(struct walk *walk, struct machine_state *caller)
{
    uintptr_t fp = walk->state.value[MACHINE_FP];
    if (!(walk->state.known & MACHINE_BIT(MACHINE_FP)))
        return STEP_NEEDS_REGISTER;
    caller->known = MACHINE_FRAME_BITS;
    caller->value[MACHINE_SP] = fp + 2 * sizeof fp;
    return stack_view_read(&walk->view, fp, &caller->value[MACHINE_FP]) &&
                   stack_view_read(&walk->view, fp + sizeof fp, &caller->value[MACHINE_PC])
               ? STEP_DONE
               : STEP_FAILED;
}

static enum step_result step(struct walk *walk, const struct unwind_frame *frame,
                             struct machine_state *caller)
{
    if (frame->rule.kind == RULE_GUESS)
        return step_by_frame_pointer(walk, caller);
    if (frame->rule.kind == RULE_SIGNAL_CONTEXT)
        return step_by_signal_context(&walk->view, &walk->state, caller);
    return rules_read_cfi(frame->rule.module, frame->pc - 1, &workspace->cfi)
               ? step_by_cfi(&workspace->cfi, &walk->view, &walk->state, caller)
               : STEP_FAILED;
}

/* Adds the frame that `state` describes, and its callers. It ends with `state` at the last. */
static enum ending follow(struct walk *walk)
{
    while (walk->count < workspace->capacity) {
        struct unwind_frame *frame = &workspace->fresh[walk->count++];
        *frame = (struct unwind_frame){.pc = walk->state.value[MACHINE_PC],
                                       .sp = walk->state.value[MACHINE_SP]};
        frame->rule.bits = rules_find(frame->pc, &workspace->cfi);
        if (frame->rule.kind == RULE_OUTERMOST)
            return AT_ROOT;
        struct machine_state caller;
        enum step_result result = step(walk, frame, &caller);
        if (result == STEP_NEEDS_REGISTER &&
            (frame->rule.kind == RULE_FROM_FP || frame->rule.kind == RULE_GUESS))
            return AT_FRAME_POINTER;
        if (result != STEP_DONE || !unwind_may_be_code(caller.value[MACHINE_PC]) ||
            (!frame->rule.is_signal && caller.value[MACHINE_SP] < frame->sp))
            return AT_FAILURE;
        walk->state = caller;
        walk->state.value[MACHINE_PC] += frame->rule.is_signal;
    }
    return AT_DEPTH;
}

static enum machine_call judge(uintptr_t word, uintptr_t function)
{
    uint32_t id = unwind_may_be_code(word) ? modules_find(word) : 0;
    const struct record_module *module = id ? &modules_at(id)->record : NULL;
    return module ? machine_judge_call(word, function, module->text_start, module->text_end)
                  : MACHINE_NO_CALL;
}

/* /proc does not give the frame pointer. So take the nearest word that could be this frame's return
 * address, and from which the walk reaches its end. Returns how sure that is. */
static enum machine_call guess_frame_pointer(struct walk *walk, enum machine_call least,
                                             enum ending *ending)
{
    const struct walk before = *walk;
    const struct unwind_frame frame = workspace->fresh[walk->count - 1];
    uintptr_t function = rules_read_cfi(frame.rule.module, frame.pc - 1, &workspace->cfi)
                             ? workspace->cfi.function
                             : UINTPTR_MAX;
    int guesses = 0;
    for (uintptr_t slot = frame.sp, word;
         slot - frame.sp < LARGEST_FRAME && guesses < MOST_GUESSES &&
         stack_view_read(&walk->view, slot, &word);
         slot += sizeof word) {
        enum machine_call call = judge(machine_strip(word), function);
        if (call < least)
            continue;
        guesses++;
        walk->state = before.state;
        walk->state.value[MACHINE_FP] = slot + sizeof word * (frame.rule.pc_slot - frame.rule.size);
        walk->state.known |= MACHINE_BIT(MACHINE_FP);
        walk->count = before.count - 1;
        *ending = follow(walk);
        if (*ending == AT_ROOT || *ending == AT_DEPTH)
            return call;
    }
    walk->state = before.state;
    walk->count = before.count;
    return MACHINE_NO_CALL;
}

const struct unwind_stack *blocked_stack_walk(uintptr_t sp, uintptr_t pc, unsigned depth)
{
    if (!workspace && !(workspace = workspace_create(depth)))
        return NULL;
    /* The pc follows the system call, as a return address follows a call. */
    struct walk walk = {.view.copy = copy,
                        .state = {{[MACHINE_SP] = sp, [MACHINE_PC] = pc},
                                  MACHINE_BIT(MACHINE_SP) | MACHINE_BIT(MACHINE_PC)}};
    enum ending ending = follow(&walk);
    /* After a tail call, the caller is seen to call another function. That is the last resort. */
    bool is_sure =
        ending != AT_FRAME_POINTER ||
        (guess_frame_pointer(&walk, MACHINE_MAY_CALL, &ending)
             ?: guess_frame_pointer(&walk, MACHINE_CALLS_OTHER, &ending)) == MACHINE_CALLS;
    enum record_cut cut = !is_sure || ending == AT_FAILURE           ? RECORD_CUT_UNWIND
                          : ending == AT_DEPTH || walk.count > depth ? RECORD_CUT_DEPTH
                                                                     : RECORD_WHOLE;
    workspace_assemble(workspace, 0, walk.count < depth ? walk.count : depth, cut);
    return &workspace->stack;
}
