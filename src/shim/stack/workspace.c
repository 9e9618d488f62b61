#include "shim/stack/workspace.h"

#include "shim/base/os.h"
#include "shim/base/tuning.h"

enum { HIDDEN_FRAMES = 16 };

struct workspace *workspace_create(unsigned depth)
{
    unsigned capacity = depth + HIDDEN_FRAMES;
    struct workspace *workspace =
        os_map(sizeof *workspace + 2 * (size_t)capacity * sizeof(struct unwind_frame));
    if (workspace) {
        workspace->stack.frames = (struct unwind_frame *)(workspace + 1);
        workspace->fresh = workspace->stack.frames + capacity;
        workspace->depth = depth;
        workspace->capacity = capacity;
    }
    return workspace;
}

INLINED void workspace_assemble(struct workspace *workspace, unsigned kept, unsigned found,
                                enum record_cut cut)
{
    struct unwind_frame *frame = workspace->stack.frames + kept;
    uint64_t key = kept ? frame[-1].key : UNWIND_ROOT_KEY;
    unsigned depth = kept ? frame[-1].depth : 0;
    bool needs_fp = kept && frame[-1].needs_fp;
    for (const struct unwind_frame *fresh = workspace->fresh + found; fresh-- > workspace->fresh;
         frame++) {
        const union rule rule = fresh->rule;
        *frame = *fresh;
        if (LIKELY(!rule.is_hidden)) {
            key = unwind_extend_key(key, fresh);
            depth++;
        }
        frame->key = key;
        frame->depth = (uint16_t)depth;
        /* Where no outer frame depends on it, the frame pointer is a mere variable. */
        if (UNLIKELY(needs_fp || rule.kind != RULE_FROM_SP))
            needs_fp =
                rule.kind == RULE_FROM_FP || rule.kind == RULE_GUESS || (needs_fp && !rule.fp_slot);
        frame->needs_fp = needs_fp;
        if (LIKELY(!needs_fp) || !fresh->fp_slot)
            frame->fp_slot = &frame->fp;
    }
    workspace->stack.count = kept + found;
    workspace->stack.cut = cut;
}
