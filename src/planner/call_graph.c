#include "planner/call_graph.h"

#include "planner/detour.h"
#include "util/text.h"
#include "util/text_list.h"

enum { MOST_PATTERNS = 4 };

static const struct {
    /* They take memory from the kernel, and are called only through pointers. */
    const char *sources[MOST_PATTERNS];
    /* A fast path calls one when it fails, so each copy of a fast path shows as a caller. */
    const char *slow_paths[MOST_PATTERNS];
    /* Functions of its own that no entry point may reach, and that may call a slow path. */
    const char *own[MOST_PATTERNS];
} NAMES[PLAN_FAMILIES] = {
    [PLAN_JEMALLOC] = {{"*ehooks_default_*", "extent_*_default"},
                       {"*je_malloc_default*", "*je_free_default*", "*je_sdallocx_default*"},
                       {"_Z*fallback*mplILb*"}},
    [PLAN_TCMALLOC] = {{"_ZN*SysAllocator*Alloc*"}, {"_ZN8tcmalloc*allocate_full_*"}, {"tc_*"}},
    [PLAN_MIMALLOC] = {{NULL},
                       {"_mi_malloc_generic*", "_mi_free_generic*", "mi_free_generic*"},
                       {"mi_*", "_mi_*"}},
};

/* The program may define these, and call them for itself too. */
static const char *const SHARED[MOST_PATTERNS] = {"mmap", "mmap64", "mremap", "sbrk"};

static void mark_from(const struct object *object, struct function *first, uint32_t owner)
{
    VECTOR(struct function *) waiting = {0};
    vector_push(&waiting, first);
    while (waiting.count) {
        struct function *function = waiting.items[--waiting.count];
        if (!function || function->allocator || TEXT_LIST_MATCHES(SHARED, function->name))
            continue;
        function->allocator = owner;
        for (struct branch branch = {0}; object_next_branch(object, function, &branch);)
            vector_push(&waiting, object_callee(object, &branch));
    }
    vector_free(&waiting);
}

/* What a branch to a function would mean. */
struct role {
    struct allocator *slow_path_of;
    struct entry *entry;
};

static struct role *role_of(const struct object *object, struct role *roles,
                            const struct function *function)
{
    return &roles[function - object->functions.items];
}

/* Without names, jemalloc's slow paths are where malloc and free jump to. */
static void find_nameless_slow_paths(const struct object *object, struct allocator *allocator,
                                     struct role *roles)
{
    static const char *const FAST[] = {"malloc", "free"};
    for (size_t i = 0; i < COUNT_OF(FAST); i++) {
        const struct object_symbol *symbol = object_symbol(object, allocator->prefix, FAST[i]);
        const struct function *fast = symbol ? object_function_at(object, symbol->address) : NULL;
        for (struct branch branch = {0}; fast && object_next_branch(object, fast, &branch);) {
            const struct function *slow = branch.is_call ? NULL : object_callee(object, &branch);
            if (slow && !*slow->name)
                role_of(object, roles, slow)->slow_path_of = allocator;
        }
    }
}

static void assign_roles(struct object *object, struct allocator *allocator, uint32_t owner,
                         struct role *roles)
{
    const unsigned family = allocator->plan.family;
    for (size_t i = 0; i < allocator->entries.count; i++) {
        struct entry *entry = &allocator->entries.items[i];
        role_of(object, roles, entry->function)->entry = entry;
        mark_from(object, entry->function, owner);
    }
    for (size_t i = 0; i < object->functions.count; i++) {
        struct function *function = &object->functions.items[i];
        if (TEXT_LIST_MATCHES(NAMES[family].sources, function->name))
            mark_from(object, function, owner);
        if (TEXT_LIST_MATCHES(NAMES[family].slow_paths, function->name) &&
            (!function->allocator || function->allocator == owner))
            roles[i].slow_path_of = allocator;
    }
    if (family == PLAN_JEMALLOC && !object->has_all_symbols)
        find_nameless_slow_paths(object, allocator, roles);
}

static void judge_branch(const struct object *object, const struct function *caller,
                         uint64_t target, struct role *roles)
{
    const struct function *callee = object_function_at(object, target);
    if (!callee)
        return;
    const struct role *role = role_of(object, roles, callee);
    if (role->entry && detour_splits(object, callee, target))
        role->entry->is_entered_midway = true;
    if (role->slow_path_of && target == callee->start && !caller->allocator &&
        !TEXT_LIST_MATCHES(NAMES[role->slow_path_of->plan.family].own, caller->name))
        role->slow_path_of->plan.verdict = PLAN_INLINED;
}

void call_graph_study(struct object *object, allocator_list *allocators)
{
    struct role *roles = memory_zeroed(object->functions.count, sizeof *roles);
    for (uint32_t i = 0; i < allocators->count; i++)
        assign_roles(object, &allocators->items[i], i + 1, roles);
    for (size_t i = 0; allocators->count && i < object->functions.count; i++) {
        const struct function *caller = &object->functions.items[i];
        for (struct branch branch = {0}; object_next_branch(object, caller, &branch);)
            judge_branch(object, caller, branch.target, roles);
    }
    free(roles);
}
