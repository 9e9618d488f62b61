/* Chooses the frame that a call path is charged to and named after. */
#pragma once

#include "profile/profile.h"

/* What is known about a program's allocator wrappers. NULL knows nothing. */
struct blame;

struct blame *blame_new(const struct profile *profile);
void blame_free(struct blame *blame);

/* An index into `frames`, which are leaf first and at least one. */
size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count);
