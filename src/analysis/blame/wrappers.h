/* Finds the lines that only allocate for their callers, from a function's name, its signature, and
 * whether its callers decide what becomes of the blocks. */
#pragma once

#include "profile/profile.h"
#include "profile/signature.h"
#include "util/map.h"
#include "util/vector.h"

/* What became of the blocks of one path. Unknown figures are 0. */
struct path_facts {
    double live_bytes, allocated_bytes, smallest, largest;
};

void path_facts_add(struct path_facts *sum, const struct path_facts *facts);

enum { WRAPPER_CHAIN = 4 };

/* One path, from the frame that it is blamed on so far. */
struct wrapper_use {
    struct frame chain[WRAPPER_CHAIN]; /* That frame, and the next that could take the blame. */
    size_t length;
    uint32_t path;
    struct path_facts facts;
    const char *callee; /* Through which it allocates; NULL if directly. */
    bool copies_text;
};

NAMED_VECTOR(wrapper_uses, struct wrapper_use);

/* Set the first two fields, which may be NULL, and zero the rest. */
struct wrappers {
    enum signature (*signature_of)(void *context, const struct frame *frame);
    void *context;
    struct map lines, functions;
};

/* Judges the first frame of each use, and reorders them. Returns whether it found a new wrapper,
 * whose callers are then the next to judge. */
bool wrappers_learn(struct wrappers *wrappers, struct wrapper_uses *uses);

bool wrappers_contain(const struct wrappers *wrappers, const struct frame *frame);

/* For code that no use has covered: whether name and signature alone show a stand-in for malloc. */
bool wrappers_is_allocator(const struct wrappers *wrappers, const struct frame *frame);

void wrappers_free(struct wrappers *wrappers);
