/* A pprof file can name frames, such as its allocator's, that viewers are to leave out. */
#pragma once

#include "profile/profile.h"

/* As pprof does: removes from a symbolized profile each function that matches all of `drop_frames`
 * and not `keep_frames`, with everything that it called. Those at the root are spared. */
void drop_frames_apply(struct profile *profile);
