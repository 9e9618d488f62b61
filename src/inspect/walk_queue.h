/* The state of a walk: the pointers that it has yet to follow, in a queue for each rank, and the
 * blocks that it has put down to a path. A `node` is a place in the tree of paths. */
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

enum { WALK_WHOLE_STEPS = 1 << 15, WALK_MOST_STEPS = 1 << 17, WALK_LARGE_BLOCK = 128 << 10 };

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

static inline struct types *walk_types(const struct walk *walk)
{
    return &walk->view->program->types;
}

static inline uintptr_t walk_word_at(const struct walk *walk, uintptr_t address)
{
    return peek_word(walk->view->peek, address);
}

/* Whether the node's type is known, and not a guess. */
static inline bool walk_is_sure(const struct walk *walk, uint32_t node)
{
    return !walk->view->paths.nodes.items[node].is_guess;
}

/* Counts a step to the block at `address`, unless `is_sought` rules it out. */
bool walk_may_step(struct walk *walk, uintptr_t address);

void walk_push(struct walk *walk, enum walk_rank rank, struct walk_edge edge);

/* These queue each word that points into a block, at `rank` or a less sure one. `drops_links`
 * leaves out those that may be an allocator's stale links. */
void walk_queue_word(struct walk *walk, uintptr_t word, const struct slot *slot, uint32_t node,
                     enum walk_rank rank, bool drops_links);
void walk_queue_words(struct walk *walk, struct span span, const struct slot *slot, uint32_t node,
                      enum walk_rank rank, bool drops_links);

/* These add pointers for the next walk_drain: a value of a pointer type; any word; and the words of
 * memory whose type says that it holds no pointers. */
void walk_add_pointer(struct walk *walk, uintptr_t value, const struct slot *slot, uint32_t node);
void walk_add_word(struct walk *walk, uintptr_t word, uint32_t node);
void walk_add_data(struct walk *walk, struct span span, uint32_t node);

/* Puts a block down to a child of `parent`, and returns that child. */
uint32_t walk_claim(struct walk *walk, uint32_t id, struct span block, uint32_t parent,
                    const char *label, const struct type *type, bool is_guess, uint64_t objects);
