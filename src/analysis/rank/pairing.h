/* Matches call paths between two builds of a program, whose lines and files may have moved. */
#pragma once

#include "profile/paths.h"

/* Whether the program, or a library that both use, is another build. */
bool pairing_builds_differ(const struct profile *before, const struct profile *after);

/* A path in the old profile, [0], and in the new, [1]. */
struct path_weights {
    bool present[2];
    int64_t value[2];
};

/* For each path of the old profile, the new one that has its place, or else itself. The caller
 * frees the result. Paths through the same functions are paired in the order of their lines, in the
 * way that leaves the least change, so a call that was added stands out with its own line. */
uint32_t *pairing_match(const struct paths *paths, const struct path_weights *weights);
