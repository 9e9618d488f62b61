#include "shim/stack/unwind.h"

#include "shim/base/thread.h"
#include "shim/base/tuning.h"
#include "shim/stack/libunwind.h"
#include "shim/stack/walker.h"

/* Threads borrow workspaces rather than own them, so a finished thread leaves nothing behind. Each
 * prefers one of the first few, where it is likely to find its own last stack. */
enum { PREFERRED = 32, WORKSPACES = 512 };

static struct slot {
    struct workspace *workspace;
    uint32_t in_use;
} __attribute__((aligned(64))) slots[WORKSPACES];

static unsigned frames_kept, threads_seen;
static bool uses_libunwind;

unsigned unwind_set_depth(unsigned depth)
{
    if (!frames_kept)
        frames_kept = depth;
    return frames_kept;
}

bool unwind_use_libunwind(void)
{
    if (!uses_libunwind)
        __atomic_store_n(&uses_libunwind, libunwind_load(), __ATOMIC_RELEASE);
    return uses_libunwind;
}

static struct workspace *create(struct slot *slot)
{
    struct workspace *workspace = workspace_create(frames_kept);
    if (workspace)
        workspace->in_use = &slot->in_use;
    __atomic_store_n(&slot->workspace, workspace, __ATOMIC_RELEASE);
    return workspace;
}

static inline __attribute__((always_inline)) struct workspace *borrow(void)
{
    if (!thread_self.workspace)
        thread_self.workspace =
            (uint16_t)(1 + __atomic_fetch_add(&threads_seen, 1, __ATOMIC_RELAXED) % PREFERRED);
    for (unsigned i = 0; i < WORKSPACES; i++) {
        struct slot *slot = &slots[(thread_self.workspace - 1U + i) % WORKSPACES];
        if (!thread_claim(&slot->in_use))
            continue;
        if (slot->workspace || create(slot))
            return slot->workspace;
        __atomic_store_n(&slot->in_use, false, __ATOMIC_RELEASE);
        break;
    }
    return NULL;
}

INLINED const struct unwind_stack *unwind_begin(const void *origin)
{
    struct workspace *workspace = borrow();
    if (!workspace)
        return NULL;
    if (__atomic_load_n(&uses_libunwind, __ATOMIC_ACQUIRE))
        libunwind_walk(workspace);
    else
        walker_walk(workspace, origin);
    return &workspace->stack;
}

struct workspace *unwind_borrow(void)
{
    return borrow();
}

const struct unwind_stack *unwind_begin_interrupted(const ucontext_t *context)
{
    struct workspace *workspace = borrow();
    if (workspace)
        walker_walk_interrupted(workspace, context);
    return workspace ? &workspace->stack : NULL;
}

INLINED void unwind_end(const struct unwind_stack *stack)
{
    __atomic_store_n(((const struct workspace *)stack)->in_use, false, __ATOMIC_RELEASE);
}

uintptr_t *unwind_scratch(const struct unwind_stack *stack, unsigned *count)
{
    const struct workspace *workspace = (const struct workspace *)stack;
    *count = workspace->capacity * (unsigned)(sizeof *workspace->fresh / sizeof(uintptr_t));
    return (uintptr_t *)workspace->fresh;
}

void unwind_reset_after_fork(void)
{
    for (struct slot *slot = slots; slot < slots + WORKSPACES; slot++) {
        if (slot->in_use && slot->workspace)
            slot->workspace->memo_top = 0;
        if (slot->in_use)
            slot->in_use = false;
    }
}
