/* Chooses the frame that a call path is charged to and named after: the first, from the leaf, that
 * is not an allocator, a standard container or one of the program's own wrappers. */
#pragma once

#include "profile/profile.h"

/* What the user says, as patterns for whole function names in which `*` stands for any text. */
struct blame_rules {
    VECTOR(const char *) wrappers, not_wrappers;
};

/* What is known about a program's allocator wrappers. NULL knows nothing. */
struct blame;

/* Learns from a symbolized profile, and keeps no pointer into it. `rules`, which may be NULL, must
 * outlive the result. */
struct blame *blame_new(const struct profile *profile, const struct blame_rules *rules);
void blame_free(struct blame *blame);

/* An index into `frames`, which are leaf first and at least one. */
size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count);
