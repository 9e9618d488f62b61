/* What the shim keeps about every block's call site, and about where blocks were let go. Scans read
 * it through the guide. A change here needs a new LIVE_VERSION. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    CALL_SITE_FRAMES = 16,
    /* A block's tag is 0, a call site's id, or CALL_SITE_LIMIT plus a stamp's id. */
    CALL_SITE_LIMIT = 40 << 10,
    CALL_TAG_LIMIT = 1 << 16,
    CALL_EVENT_RISES = 6,
};

/* The innermost frames of a stack, leaf first and without the shim's own. */
struct call_stack {
    uint64_t addresses[CALL_SITE_FRAMES];
    uint16_t modules[CALL_SITE_FRAMES];
    uint32_t count, is_whole;
};

/* A place that allocates or frees. The counts are of the blocks that it has allocated. */
struct tagged_site {
    uint64_t key;
    struct call_stack stack;
    uint64_t size;       /* that the first of them was asked to have */
    uint64_t freed;      /* as the examined frees estimate it */
    uint64_t examined;   /* frees */
    uint64_t followed;   /* from their allocation on, to see pointers overwritten */
    uint64_t reviewed;   /* when the share of frees to examine was last chosen */
    uint16_t freed_at;   /* the call site of the latest examined free */
    bool resizes;        /* it has been seen to be a realloc */
    bool is_watched;     /* for references; see shim/recording/references.h */
    uint16_t count_word; /* which 32 bits of its blocks may be their count, from 1; or 0 */
};

enum call_event_kind {
    EVENT_OWNER_FREED,
    EVENT_OVERWRITTEN,
    EVENT_OTHERS_FREED,
    EVENT_COUNT_RAISED,
    EVENT_KINDS,    /* the rest give no lead */
    EVENT_STORED,   /* a new block's address was stored in the owner */
    EVENT_REUSED,   /* the owner had the address already, so its pointer was dangling */
    EVENT_MARKED,   /* a stamp that only has the block's free examined */
    EVENT_RELEASED, /* like EVENT_COUNT_RAISED, but the block was freed while it was watched */
};

/* Something that happened to blocks of one call site. A stamp is one that they outlived: it
 * replaces the site in their tags, so that a scan can count those that are still there. */
struct call_event {
    uint64_t key;
    uint16_t kind, site;
    uint16_t place;         /* the call site of the free, or of the block that took the pointer */
    uint16_t owner, offset; /* the call site of the block that held the pointer, and where in it */
    uint16_t count, rises[CALL_EVENT_RISES]; /* a watched word's last value; where it rose, or 0 */
    uint64_t seen, weight;                   /* how many blocks, and how many they stand for */
    uint64_t outlived;                       /* of those seen, how many were freed after all */
};

/* Whether blocks of the two are most likely of one type, as the neighbours in a list are. */
static inline bool call_sites_are_alike(const struct tagged_site *one,
                                        const struct tagged_site *other)
{
    return one->size == other->size && one->stack.addresses[0] == other->stack.addresses[0];
}
