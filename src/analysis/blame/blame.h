/* Chooses the frame that a call path is charged to and named after: the first, from the leaf, that
 * is not an allocator, a standard container or one of the program's own wrappers.
 * docs/finding-a-leak.md says how those are recognised. */
#pragma once

#include "profile/paths.h"
#include "profile/signature.h"

struct blame_rules {
    /* What the user says, as patterns for whole function names in which `*` stands for any text. */
    VECTOR(const char *) wrappers, not_wrappers;
    enum signature (*signature_of)(void *context, const struct frame *frame); /* May be NULL. */
    void *context;
};

/* What is known about a program's allocator wrappers. NULL, which is what a profile that is not
 * of memory gives, blames the leaf. */
struct blame;

/* What became of the blocks of one path. Unknown figures are 0. */
struct blame_facts {
    double live_bytes, allocated_bytes, smallest, largest;
    double birth; /* When the live bytes were allocated on average, as a share of the run. */
};

/* These keep no pointer into what they learn from. `rules`, which may be NULL, must outlive the
 * result. The profile is symbolized, and `facts` has a row for each path. */
struct blame *blame_new(const struct profile *profile, const struct blame_rules *rules);
struct blame *blame_learn(const struct paths *paths, const struct blame_facts *facts,
                          const struct blame_rules *rules);
void blame_free(struct blame *blame);

/* An index into `frames`, which are leaf first and at least one. */
size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count);
