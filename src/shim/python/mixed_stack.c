#include "shim/python/mixed_stack.h"

#include "common/options.h"
#include "shim/python/frames.h"
#include "shim/python/interpreter.h"

enum { MOST_STEPS = 8 * OPTIONS_MAX_DEPTH };

/* Both stacks are taken from the leaf. Of the native one, the first `left` frames remain. */
struct merge {
    const struct unwind_stack *native;
    unsigned left;
    struct frames python;
    unsigned group, host; /* Python frames still to come before `left` falls below `host` */
    unsigned steps;       /* how many more Python frames may be looked at */
    struct unwind_frame made;
};

bool mixed_stack_has_interpreter(const struct unwind_stack *native)
{
    for (unsigned i = native->count; i-- > 0;)
        if (native->frames[i].rule.module == interpreter.module)
            return true;
    return native->cut != RECORD_WHOLE;
}

static bool is_host(const struct unwind_stack *native, unsigned index, uintptr_t anchor)
{
    const struct unwind_frame *frame = &native->frames[index];
    /* The compiler moves parts of the evaluator outside its symbol, so an anchor is surer. */
    if (anchor && frame->sp && index)
        return anchor >= frame->sp && anchor < frame[-1].sp;
    return frame->pc > interpreter.evaluator_start && frame->pc <= interpreter.evaluator_end;
}

/* A group's host is the evaluator's native frame that runs it. Returns the number of native frames
 * from the root up to and including the next group's host. The previous host is skipped. */
static unsigned find_host(const struct merge *merge, uintptr_t anchor)
{
    const struct unwind_stack *native = merge->native;
    bool is_first = merge->host > native->count;
    for (unsigned i = merge->left - (!is_first && merge->left); i-- > 0;)
        if (is_host(native, i, anchor))
            return i + 1;
    if (native->cut != RECORD_WHOLE)
        return 0;
    /* With no host in sight, the nearest frame of the interpreter's will do. */
    unsigned host = merge->left;
    while (host && native->frames[host - 1].rule.module != interpreter.module)
        host--;
    return host;
}

static bool open_merge(struct merge *merge, const struct unwind_stack *native,
                       enum memory_care care, struct sleeper *sleeper)
{
    *merge = (struct merge){native, native->count, .host = native->count + 1, .steps = MOST_STEPS};
    return mixed_stack_has_interpreter(native) && frames_open(&merge->python, care, sleeper);
}

static bool is_interpreters(const struct unwind_frame *frame)
{
    return frame->rule.module == interpreter.module;
}

/* Whether the frame is code that Python's JIT has made, for which the Python frames stand. The
 * interpreter calls it and is called by it, though a stack may be cut there. */
static bool is_compiled_python(const struct unwind_stack *native, unsigned index)
{
    enum { FIRST_WITH_JIT = 13 };
    const struct unwind_frame *frame = &native->frames[index];
    if (frame->rule.module || interpreter.layout->minor < FIRST_WITH_JIT)
        return false;
    return (index && is_interpreters(frame - 1)) ||
           (index + 1 < native->count ? is_interpreters(frame + 1)
                                      : native->cut == RECORD_CUT_UNWIND);
}

/* The next frame outwards that is not hidden, or NULL. */
static inline __attribute__((always_inline)) const struct unwind_frame *
next_frame(struct merge *merge)
{
    while (merge->steps) {
        uintptr_t anchor;
        if (!merge->group && (merge->group = frames_next_group(&merge->python, &anchor)))
            merge->host = find_host(merge, anchor);
        if (merge->left > (merge->group ? merge->host : 0)) {
            const struct unwind_frame *frame = &merge->native->frames[--merge->left];
            if (!frame->rule.is_hidden && !is_compiled_python(merge->native, merge->left))
                return frame;
            continue;
        }
        if (!merge->group)
            break;
        merge->group--;
        merge->steps--;
        uint32_t id = frames_take(&merge->python);
        merge->made.pc = RECORD_SCRIPT_FRAME | id;
        if (id)
            return &merge->made;
    }
    return NULL;
}

static bool is_python(const struct unwind_frame *frame)
{
    return frame->pc & RECORD_SCRIPT_FRAME;
}

/* Drops the interpreter's native frames, except those that an extension called directly on the way
 * from the innermost Python frame to the leaf. */
static void drop_interpreter(struct unwind_stack *stack)
{
    struct unwind_frame *frames = stack->frames;
    unsigned innermost = stack->count, kept = 0;
    while (innermost && !is_python(&frames[innermost - 1]))
        innermost--;
    bool follows_extension = false;
    for (unsigned i = 0; innermost && i < stack->count; i++) {
        bool is_kept = !is_interpreters(&frames[i]) || (i > innermost && follows_extension);
        follows_extension = !is_interpreters(&frames[i]) && !is_python(&frames[i]);
        frames[kept].pc = frames[i].pc;
        frames[kept].rule = frames[i].rule;
        kept += is_kept;
    }
    stack->count = innermost ? kept : stack->count;
}

uint64_t mixed_stack_key(const struct unwind_stack *native, unsigned depth)
{
    const uint64_t key = key_mix(unwind_key(native), native->cut);
    return mixed_stack_has_interpreter(native) ? frames_hash(key, depth + 1, MOST_STEPS) : key;
}

const struct unwind_stack *mixed_stack_of(const struct unwind_stack *native, unsigned depth,
                                          bool is_crowded)
{
    static struct unwind_frame frames[2 * OPTIONS_MAX_DEPTH];
    static struct unwind_stack mixed;
    static struct merge merge;
    if (!open_merge(&merge, native, MEMORY_DIRECT, NULL))
        return native;
    struct unwind_frame *const end = frames + sizeof frames / sizeof *frames, *first = end;
    const struct unwind_frame *frame;
    while ((frame = next_frame(&merge)) && first > frames && (frame != &merge.made || depth--)) {
        first--;
        first->pc = frame->pc;
        first->rule = frame->rule;
    }
    mixed = (struct unwind_stack){first, (unsigned)(end - first), native->cut};
    if (frame || !merge.steps)
        mixed.cut = RECORD_CUT_DEPTH;
    else if (merge.python.has_gaps)
        mixed.cut = RECORD_CUT_TABLE;
    if (is_crowded && interpreter.has_own_module)
        drop_interpreter(&mixed);
    for (uint64_t key = UNWIND_ROOT_KEY; first < mixed.frames + mixed.count; first++)
        key = first->key = unwind_extend_key(key, first);
    return &mixed;
}

unsigned mixed_stack_addresses(const struct unwind_stack *native, struct sleeper *sleeper,
                               uintptr_t *out, unsigned capacity)
{
    struct merge merge;
    unsigned count = 0;
    if (!open_merge(&merge, native, sleeper ? MEMORY_COPIED : MEMORY_PROBED, sleeper))
        return 0;
    for (const struct unwind_frame *frame; count < capacity && (frame = next_frame(&merge));)
        out[count++] = frame->pc;
    return count;
}
