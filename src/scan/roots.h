/* The memory that can keep blocks alive: all that the process has mapped, but for the profiler's
 * own and the dead parts of stacks. The heap's finder takes its blocks and its allocator's out of
 * that. */
#pragma once

#include "common/scan_record.h"
#include "target/glibc_threads.h"

struct root_area {
    struct span span;
    enum scan_root kind;
    uint32_t module;           /* of a variable: an index in `modules` plus 1; or 0 */
    uintptr_t origin;          /* a thread's variable is known by its distance from here */
    char name[SCAN_NAME_SIZE]; /* of the thread or the mapping */
    uint32_t kept;             /* for the marker's use */
};

typedef SCRATCH_ARRAY(struct root_area) root_areas;

/* What is known of the process beyond its memory. Zeroed, nothing is. */
struct root_hints {
    struct thread_layout threads;
    bool is_forked;          /* so the stacks of the parent's threads still hold their blocks */
    struct span environment; /* a root, even within the profiler's memory */
    /* Adds the profiler's memory, as it is now. May be NULL. */
    void (*list_profilers)(void *context, span_set *memory);
    void *context;
};

/* Set the first two members, and zero the rest. */
struct roots {
    struct window *window;
    struct root_hints hints;

    root_areas areas; /* in order of address */
    target_modules modules;
    /* How many lost trees the registers that cannot be read might hold, for one site. */
    uint32_t unseen_registers;

    glibc_threads threads;
    root_areas claims;
    span_set dead;
};

/* For a target that has just been refreshed. The modules are found only the first time. */
void roots_find(struct roots *roots);
