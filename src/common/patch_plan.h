/* What the shim asks the planner about one loaded object, and the answer: which allocators are
 * linked into it, and the bytes that lead their entry points to the hooks. All addresses are the
 * process's own. */
#pragma once

#include "common/scan/guide.h"

#include <linux/limits.h>

/* The program that answers, which lies beside the shim. By the start of its name `run` knows that
 * it is ours, and no child that has escaped profiling. */
#define PLAN_PROGRAM "libheapsamp-planner"

enum {
    PLAN_VERSION = 1,
    PLAN_MOST_ALLOCATORS = 6,
    PLAN_MOST_PATCHES = 384,
    PLAN_MOST_SPANS = 2048,
    PLAN_CODE_SIZE = 48 << 10,
    PATCH_JUMP_SIZE = 5,
    PATCH_MOST_BYTES = 20, /* four of a jump's five, and then the longest instruction */
    PATCH_ARGUMENTS = 5,   /* The sixth register tells a hook which patch has led to it. */
    PATCH_NO_ARGUMENT = 0xff,
};

enum patch_kind {
    PATCH_ALLOCATES,
    PATCH_STORES,
    PATCH_RESIZES,
    PATCH_FREES,
    PATCH_COPIES_TEXT,
    PATCH_RESIZES_IN_PLACE, /* xallocx */
    /* Each hook from here on serves one function in the process, and is told of no patch. */
    PATCH_MMAP,
    PATCH_MMAP64,
    PATCH_MUNMAP,
    PATCH_MREMAP,
    PATCH_SBRK,
    PATCH_HEAP_DESTROY,
    PATCH_MALLCTL,
    PATCH_MALLCTLBYMIB,
    PATCH_KINDS
};

/* Whether a resize that returns NULL has freed its block. */
enum patch_failure { PATCH_KEEPS, PATCH_FREES_IF_EMPTY, PATCH_FREES_ALWAYS };

struct patch_shape {
    uint8_t kind, failure;
    uint8_t block, count, size; /* which arguments these are, or PATCH_NO_ARGUMENT */
};

struct patch {
    uintptr_t address;
    uintptr_t original; /* code that does what the function did */
    struct patch_shape shape;
    uint8_t allocator, length;
    uint8_t before[PATCH_MOST_BYTES], after[PATCH_JUMP_SIZE];
    void *owner; /* the shim's own */
};

enum plan_family { PLAN_JEMALLOC, PLAN_TCMALLOC, PLAN_MIMALLOC, PLAN_FAMILIES };

static inline const char *plan_family_name(unsigned family)
{
    return family == PLAN_JEMALLOC ? "jemalloc" : family == PLAN_TCMALLOC ? "tcmalloc" : "mimalloc";
}

enum plan_verdict {
    PLAN_PATCHED,
    PLAN_INLINED,   /* Some calls would go past any patch. */
    PLAN_UNMOVABLE, /* An entry point begins with code that cannot be moved. */
    PLAN_CHECKED,   /* The program checks that its code has not changed. */
};

struct plan_allocator {
    uint8_t family, verdict;
    /* Its functions, or 0. */
    uintptr_t usable_size, mallctl, mallctlnametomib, heap_visit_blocks;
};

struct plan {
    uint32_t allocator_count, patch_count, span_count, code_size;
    struct plan_allocator allocators[PLAN_MOST_ALLOCATORS];
    struct patch patches[PLAN_MOST_PATCHES];
    struct plan_span {
        struct span span;
        uint32_t allocator;
    } spans[PLAN_MOST_SPANS]; /* The allocators' code, in order of address. */
};

struct plan_request {
    uint32_t version;
    uint32_t families; /* a bit for each that is to be looked for */
    uintptr_t bias;
    uintptr_t code, plan;         /* where the two parts of the reply will lie */
    uintptr_t hooks[PATCH_KINDS]; /* 0 for a kind that is not wanted */
    /* With a filter, the tests of sampler_skip and blocks_is_near_sample come before the hooks. */
    uintptr_t filter;
    int32_t countdown; /* its distance from the thread pointer */
    bool has_shadow_stack;
    char path[PATH_MAX];
};

struct plan_reply {
    struct plan plan;
    uint8_t code[PLAN_CODE_SIZE];
};
