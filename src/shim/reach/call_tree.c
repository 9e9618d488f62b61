#include "shim/reach/call_tree.h"

#include "shim/base/lock.h"
#include "shim/reach/call_sites.h"
#include "shim/stack/unwind.h"
#include "shim/stack/workspace.h"

enum {
    SLOT_BITS = 17,
    MOST_RUNS = 1 << (SLOT_BITS - 1),
    CHUNK_SIZE = 64 << 10,
    MOST_CHECKS = 2 * (CALL_SITE_FRAMES + 4) + 1, /* with a few hidden frames, and the end */
    /* `alloca` gives a frame ever new sizes. After so many, other stacks end at that frame. */
    MOST_FRAME_SIZES = 32,
    LEAST_MEMORY_LIMIT = 1 << 30,
    RUNS_BETWEEN_LIMIT_CHECKS = 256,
    /* Further out, the interpreter's frames tell nothing and vary much. */
    PYTHON_FRAMES = 4,
};

enum check_kind { CHECK_RETURN, CHECK_FRAME_POINTER, CHECK_END };

/* Only a return address is compared as it stands. The other kinds have this bit in their value, so
 * that they fail that comparison, which is then all that the inner loop does. */
#define NOT_CODE (1UL << 63)

struct check {
    uint64_t value;
    uint16_t word; /* from the origin's record */
    uint8_t kind;
    uint8_t level; /* frames of the call site that have matched before it */
    union {
        struct {
            uint16_t branches; /* runs that go on from a frame pointer's check */
            uint16_t site;     /* at the end; or for any frame size that has no run */
        };
        int32_t favourite; /* for a return address: the distance to a run that is often taken */
    };
};

/* Where a run goes on from, and on finding what. A first run has an odd number for a check. */
struct branch {
    const struct check *check;
    uint64_t found;
};

struct run_of_checks {
    struct branch branch;
    struct check checks[];
};
_Static_assert(sizeof(struct branch) == sizeof(struct check), "distances are counted in checks");

static struct run_of_checks *slots[1 << SLOT_BITS];
static uint32_t run_count, forks;
static bool is_full;

static inline struct run_of_checks **slot_of(struct branch branch, struct run_of_checks **run)
{
    size_t slot =
        ((uintptr_t)branch.check ^ branch.found << 20) * 0x9e3779b97f4a7c15UL >> (64 - SLOT_BITS);
    while ((*run = __atomic_load_n(&slots[slot], __ATOMIC_ACQUIRE)) &&
           UNLIKELY((*run)->branch.check != branch.check || (*run)->branch.found != branch.found))
        slot = (slot + 1) % (1 << SLOT_BITS);
    return &slots[slot];
}

/* An unloaded library's addresses may come to mean other code, so each set of absent libraries has
 * its own tree, which serves again when a library comes back to its place. The
 * size of the origin's own frame shifts every place. */
static inline struct branch first_branch(struct call_origin origin)
{
    const uintptr_t age = __atomic_load_n(&modules_absent, __ATOMIC_ACQUIRE) + forks;
    return (struct branch){(const void *)(age << 32 | (origin.end - origin.record) << 1 | 1),
                           machine_strip(origin.record[1])};
}

enum { RECORD_WORDS = 2 };

/* How many words from the record on may be read, having tried for the one at `wanted`. */
static RARE size_t readable_words(const uintptr_t *record, size_t wanted)
{
    const uintptr_t address = (uintptr_t)(record + wanted);
    uintptr_t end = stack_view_open((uintptr_t)record).high;
    if (address >= end && os_is_readable(address))
        end = (address | (STACK_VIEW_GRANULE - 1)) + 1;
    return (size_t)((const uintptr_t *)end - record);
}

/* The table of slots is seldom in the processor's cache, so a check remembers one of its runs. It
 * changes its mind rarely, or threads would contend. */
static inline struct run_of_checks *run_after_return(struct branch branch)
{
    struct check *check = (struct check *)branch.check;
    const int32_t favourite = __atomic_load_n(&check->favourite, __ATOMIC_ACQUIRE);
    struct run_of_checks *run = (struct run_of_checks *)(check + favourite);
    if (favourite && run->branch.found == branch.found)
        return run;
    slot_of(branch, &run);
    const intptr_t distance = ((intptr_t)run - (intptr_t)check) / (intptr_t)sizeof *check;
    if (UNLIKELY(!++thread_self.detours) && run && distance == (int32_t)distance)
        __atomic_store_n(&check->favourite, (int32_t)distance, __ATOMIC_RELEASE);
    return run;
}

/* Returns the call site, or 0 with the branch that the tree lacks. A wrong unwind rule could give a
 * place beyond the stack, so that is tested too. */
static inline __attribute__((always_inline)) unsigned descend(struct call_origin origin,
                                                              struct branch *branch)
{
    const uintptr_t *const record = origin.record, base = (uintptr_t)record;
    size_t readable = base >= thread_self.stack_low && base < thread_self.stack_high
                          ? (thread_self.stack_high - base) / sizeof base
                          : RECORD_WORDS;
    *branch = first_branch(origin);
    struct run_of_checks *run;
    slot_of(*branch, &run);
    if (UNLIKELY(!run))
        return 0;
    for (const struct check *check = run->checks;;) {
        uintptr_t found = 0;
        while (LIKELY(check->word < readable) &&
               (found = machine_strip(record[check->word])) == check->value)
            check++;
        if (UNLIKELY(check->word >= readable)) {
            found = 0;
            readable = readable_words(record, check->word);
            if (check->word < readable)
                continue;
        }
        if (check->kind == CHECK_END)
            return check->site;
        if (check->kind == CHECK_FRAME_POINTER &&
            (found = (found - base) | NOT_CODE) == check->value) {
            check++;
            continue;
        }
        *branch = (struct branch){check, found};
        if (check->kind == CHECK_RETURN)
            run = run_after_return(*branch);
        else
            slot_of(*branch, &run);
        if (UNLIKELY(!run))
            return check->kind == CHECK_RETURN ? 0
                                               : __atomic_load_n(&check->site, __ATOMIC_RELAXED);
        check = run->checks;
    }
}

INLINED unsigned call_tree_find(struct call_origin origin)
{
    struct branch branch;
    return descend(origin, &branch);
}

/* A stack as it was unwound. It lies in the workspace, since the program's stack may be small. */
struct trace {
    struct call_stack stack;
    struct check checks[MOST_CHECKS];
    unsigned count;
};

static bool add_check(struct trace *trace, const uintptr_t *record, const uintptr_t *slot,
                      enum check_kind kind, uint64_t value)
{
    if (slot < record || slot - record > UINT16_MAX || trace->count + 1 == MOST_CHECKS)
        return false;
    trace->checks[trace->count++] = (struct check){value, (uint16_t)(slot - record), (uint8_t)kind,
                                                   .level = (uint8_t)trace->stack.count};
    return true;
}

/* Goes as far as plain rules lead, and so ends at a signal's frame and at generated code. */
static void unwind(struct trace *trace, struct call_origin origin, unsigned depth,
                   struct cfi_frame *scratch)
{
    const uintptr_t *const record = origin.record, *sp = origin.end, *fp_slot = record;
    struct stack_view view = stack_view_open((uintptr_t)record);
    struct call_stack *stack = &trace->stack;
    for (uintptr_t pc = machine_strip(record[1]); unwind_may_be_code(pc);) {
        const union rule rule = {rules_find(pc, scratch)};
        if (!rule.is_hidden) {
            stack->addresses[stack->count] = pc;
            stack->modules[stack->count++] = rule.module;
        }
        stack->is_whole = rule.kind == RULE_OUTERMOST;
        if (stack->count == depth || !rule.module || rule.kind > RULE_FROM_FP ||
            (stack->count >= PYTHON_FRAMES && modules_at(rule.module)->is_python))
            return;
        const uintptr_t *end = sp + rule.size;
        if (rule.kind == RULE_FROM_FP) {
            uintptr_t fp;
            if (!stack_view_read(&view, (uintptr_t)fp_slot, &fp) ||
                !add_check(trace, record, fp_slot, CHECK_FRAME_POINTER,
                           (fp - (uintptr_t)record) | NOT_CODE))
                return;
            end = (const uintptr_t *)fp + rule.size;
        }
        if (end <= sp || !stack_view_read(&view, (uintptr_t)(end - rule.pc_slot), &pc) ||
            !add_check(trace, record, end - rule.pc_slot, CHECK_RETURN, pc = machine_strip(pc)))
            return;
        fp_slot = rule.fp_slot ? end - rule.fp_slot : fp_slot;
        sp = end;
    }
}

static struct run_of_checks *new_run(size_t checks)
{
    static char *chunk;
    static size_t used = CHUNK_SIZE;
    const size_t size = sizeof(struct run_of_checks) + checks * sizeof(struct check);
    if (used + size > CHUNK_SIZE) {
        if (!(chunk = os_map(CHUNK_SIZE)))
            return NULL;
        used = 0;
    }
    used += size;
    return (struct run_of_checks *)(chunk + used - size);
}

/* The trace's first check after the one that failed. All before it are in the tree already. */
static unsigned first_new_check(const struct trace *trace, const struct check *failed)
{
    for (unsigned i = 0; i < trace->count; i++)
        if (trace->checks[i].word == failed->word && trace->checks[i].kind == failed->kind)
            return i + 1;
    return trace->count;
}

static unsigned add_run(struct trace *trace, struct branch branch, size_t size)
{
    struct check *failed = (uintptr_t)branch.check % 2 ? NULL : (struct check *)branch.check;
    if (failed && failed->kind == CHECK_FRAME_POINTER && ++failed->branches > MOST_FRAME_SIZES &&
        failed->level <= trace->stack.count) {
        trace->stack.count = failed->level;
        trace->stack.is_whole = false;
        const unsigned site = call_sites_find(&trace->stack, size);
        __atomic_store_n(&failed->site, (uint16_t)site, __ATOMIC_RELAXED);
        return site;
    }
    const unsigned first = failed ? first_new_check(trace, failed) : 0;
    const unsigned count = trace->count - first, site = call_sites_find(&trace->stack, size);
    struct run_of_checks *run = site && run_count < MOST_RUNS ? new_run(count + 1) : NULL, *none;
    if (!run)
        return 0;
    __atomic_store_n(&run_count, run_count + 1, __ATOMIC_RELAXED);
    run->branch = branch;
    memcpy(run->checks, trace->checks + first, count * sizeof *run->checks);
    run->checks[count] = (struct check){NOT_CODE, 1, CHECK_END, .site = (uint16_t)site};
    __atomic_store_n(slot_of(branch, &none), run, __ATOMIC_RELEASE);
    return site;
}

/* Short stacks are few, so the fuller the tree, the fewer frames a new one keeps. A lead shows only
 * a free's first few. */
static unsigned depth_to_keep(size_t size)
{
    const unsigned runs = __atomic_load_n(&run_count, __ATOMIC_RELAXED) * 8 / MOST_RUNS,
                   sites = pool_count(call_sites_pool()) * 8 / CALL_SITE_LIMIT,
                   eighths = runs > sites ? runs : sites;
    if (eighths < 1 && size != CALL_TREE_FREE)
        return CALL_SITE_FRAMES;
    return eighths < 3 ? CALL_SITE_FRAMES / 2 : eighths < 6 ? 5 : 3;
}

unsigned call_tree_learn(struct call_origin origin, size_t size)
{
    if (thread_self.busy || __atomic_load_n(&is_full, __ATOMIC_RELAXED))
        return 0;
    /* The tree's memory is never given back, so under a tight limit it does not grow. */
    if (__atomic_load_n(&run_count, __ATOMIC_RELAXED) % RUNS_BETWEEN_LIMIT_CHECKS == 0 &&
        os_memory_limit() < LEAST_MEMORY_LIMIT) {
        __atomic_store_n(&is_full, true, __ATOMIC_RELAXED);
        return 0;
    }
    const bool was_busy = thread_enter();
    struct workspace *workspace = unwind_borrow();
    unsigned site = 0, words = 0;
    struct trace *trace = workspace ? (void *)unwind_scratch(&workspace->stack, &words) : NULL;
    if (words * sizeof(uintptr_t) >= sizeof *trace) {
        const unsigned depth = depth_to_keep(size);
        trace->count = trace->stack.count = trace->stack.is_whole = 0;
        unwind(trace, origin, depth < workspace->depth ? depth : workspace->depth, &workspace->cfi);
        if (lock_acquire(&lock_tables)) {
            struct branch branch;
            site = descend(origin, &branch) ?: add_run(trace, branch, size);
            __atomic_store_n(&is_full, !site, __ATOMIC_RELAXED);
            lock_release(&lock_tables);
        }
    }
    if (workspace)
        unwind_end(&workspace->stack);
    thread_leave(was_busy);
    return site;
}

void call_tree_start_anew(void)
{
    forks++;
    call_sites_start_anew();
}
