/* What the shim tells a scan about its process. The guide lies in the shim's memory, and the live
 * profile has its address. Every address in it is the process's own, and a scan trusts none. A
 * change here needs a new LIVE_VERSION. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct span {
    uintptr_t start, end;
};

/* A thread's registers, where they are known. */
enum { GUIDE_REGISTERS = 33 };
struct captured_thread {
    int64_t id; /* or 0 */
    uintptr_t sp, registers[GUIDE_REGISTERS];
};

/* Where a thread keeps its variables. Spans are distances from libc's descriptor of the thread. */
struct thread_layout {
    struct span variables, programs; /* all static ones, and the executable's own among them */
    struct span no_roots[2];         /* the shim's and the allocator's */
    uintptr_t vector;                /* the pointer to libc's table of dynamic variables */
    uintptr_t first_stack;           /* an address in the stack that the process began with */
    uintptr_t context_return;        /* where a function that makecontext started returns to */
};

/* All 0 without CPython. */
struct python_layout {
    uintptr_t integer_type;
    uint32_t pool_size; /* 0 while small objects are not to be judged */
    uint8_t minor, is_free_threaded;
};

/* One of the shim's pools: `count` items from id 1, in chunks of 2^chunk_shift. */
struct guide_pool {
    uintptr_t chunks, count;
    uint32_t item_size, chunk_shift;
};

/* A sample of the kind GUIDE_WATCH and site 0 is a block that the program says is no leak. */
enum { GUIDE_WATCH = 3 };
struct guide_sample {
    uintptr_t address; /* 0 if the item is unused */
    uint64_t bytes;
    uint32_t objects, excess;
    uint64_t birth;
    uint32_t site : 30, kind : 2;
    uint32_t next;
};

struct guide_range {
    struct span span; /* its end is 0 if the item is unused */
    uint64_t birth;
    uint32_t tag, links[2];
};

enum guide_owner { GUIDE_PROGRAMS, GUIDE_ALLOCATORS };

/* A block that realloc has taken out of the table. Each has a cache line to itself. */
struct guide_move {
    struct span block;
    char padding[48];
};

enum { GUIDE_MOVES = 128 };

struct guide {
    uint64_t run;
    uint64_t judged_from; /* older blocks may be held by a thread that a fork has left behind */
    uint8_t is_forked, is_glibc, lacks_blocks;
    uint8_t shows_contents; /* the user has let bytes of the program's data into the result */

    uintptr_t block_table;
    struct guide_pool samples;
    struct guide_pool regions; /* the program's recorded mappings, tagged with their sites */
    struct guide_pool owners;  /* ranges that are tagged with a guide_owner */
    struct guide_pool call_sites, stamps, frees; /* see call_sites.h */
    uint32_t inherited_sites;              /* call sites up to this id are from before a fork */
    uintptr_t first_break, break_variable; /* glibc's main heap lies between these; or 0 */

    struct span shim, environment;
    uintptr_t own_mappings, own_count; /* an array of spans, and its 32-bit length */

    struct thread_layout threads;
    struct python_layout python;
    struct captured_thread waiter; /* for this scan */

    struct guide_move moves[GUIDE_MOVES];
};
