/* Gives each block a type and a path, by following pointers from the roots.
 *
 * A block belongs to the first pointer that reaches it. The surer kinds of pointer are followed
 * first, and each kind breadth first. Any word may be a pointer, unless a sure type says that it is
 * not in use: so the walk also reaches fewer blocks than the scan, which knows no types. */
#pragma once

#include "inspect/guess.h"
#include "inspect/identify.h"

enum walk_rank {
    WALK_OWNED,   /* by a container or a smart pointer */
    WALK_POINTED, /* by a plain pointer */
    WALK_TYPED,   /* by any pointer with a type; only a list's other end waits until here */
    WALK_UNTYPED, /* by any word that points near its start */
    WALK_REMOTE,  /* or by such a word many unknown steps from its root */
    WALK_FAR,     /* or further in, or that is declared as no pointer */
    WALK_LINKED,  /* by what may be an allocator's or a collector's link */
    WALK_RANKS
};

struct walk_edge {
    uintptr_t address;
    const struct slot *slot; /* NULL if nothing is known of the pointer. */
    uint32_t node;
    union {
        uint32_t used; /* Of a typed edge: a vector's elements. */
        uint32_t hops; /* Of another: the kinds of block since the last named pointer. */
    };
};

enum { WALK_WHOLE_STEPS = 1 << 15, WALK_MOST_STEPS = 1 << 17 };

struct walk {
    struct heap_view *view;
    struct identifier identifier;
    struct guesser guesser;
    uint64_t *is_done; /* By block. Blocks that the caller adds are passed over. */
    uint32_t done_count;
    struct walk_queue {
        VECTOR(struct walk_edge) edges;
        size_t next;
    } queues[WALK_RANKS];
    struct map inner_objects;
    struct map stream_buffers; /* Sizes, by address. */
    uint32_t hops;             /* Of the block that is being read. */

    /* If the caller sets this, the walk is whole only for its first steps. After those it takes
     * only these blocks, so that a large heap costs little more than a small one. */
    const uint64_t *is_sought;
    uint32_t steps;
};

void walk_start(struct walk *walk, struct heap_view *view);
void walk_free(struct walk *walk);

/* Counts a step to the block at `address`, unless `is_sought` rules it out. */
bool walk_may_step(struct walk *walk, uintptr_t address);

/* These add pointers for the next walk_drain: those of an object, which need not be a block; a
 * value of a pointer type; and any word. */
void walk_add_object(struct walk *walk, uintptr_t address, struct type *type, uint32_t node);
void walk_add_pointer(struct walk *walk, uintptr_t value, const struct slot *slot, uint32_t node);
void walk_add_word(struct walk *walk, uintptr_t word, uint32_t node);

/* Takes a block that no pointer led to. With `needs_type`, only if it has a type with pointers. */
void walk_add_block(struct walk *walk, const struct block_cursor *block, uint32_t node,
                    bool needs_type);

/* Follows the pointers up to that rank, until none is left. */
void walk_drain(struct walk *walk, enum walk_rank last);
