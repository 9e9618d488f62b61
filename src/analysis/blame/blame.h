/* Chooses the frame that a call path is charged to and named after: the innermost of the user's own
 * code that is not a wrapper. docs/finding-a-leak.md explains both terms. */
#pragma once

#include "analysis/blame/origin.h"
#include "analysis/blame/wrappers.h"
#include "profile/paths.h"

struct blame_rules {
    /* What the user says, as patterns for whole function names in which `*` stands for any text. */
    struct text_list wrappers, not_wrappers;
    struct origin_rules origins;
    enum signature (*signature_of)(void *context, const struct frame *frame); /* May be NULL. */
    void *context;
};

/* What is known about a program's code. A NULL blame picks the leaf; blame_new returns that for a
 * profile that is not of memory. */
struct blame;

/* These keep no pointer into what they learn from. `rules`, which may be NULL, must outlive the
 * result. The profile is symbolized, and `facts` has a row for each path. */
struct blame *blame_new(const struct profile *profile, const struct blame_rules *rules);
struct blame *blame_learn(const struct paths *paths, const struct path_facts *facts,
                          const struct blame_rules *rules);
void blame_free(struct blame *blame);

bool blame_is_own(const struct blame *blame, const struct frame *frame);

/* An index into `frames`, which are leaf first and at least one. */
size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count);

/* The same for a stack that is no path, and that may end in `free`. The first must come first. */
void blame_learn_allocators(struct blame *blame, const struct paths *paths);
size_t blame_frame_of_lead(const struct blame *blame, const struct frame *frames, size_t count);
