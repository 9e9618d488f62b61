/* Names for code that was compiled at run time, from the perf-PID.map that a runtime writes:
 * "START SIZE name" on each line, in hex. A zeroed map is empty. */
#pragma once

#include "profile/profile.h"
#include "util/input.h"
#include "util/ranges.h"

struct jit_map {
    const char *chosen; /* Set it to use this file for every profile. The rest is private. */
    const char *path;
    int64_t size, mtime;
    bool warned;
    struct input input;
    struct ranges ranges; /* Each value is where the name starts in `input`. */
};

/* Names the locations that have no name yet. The map of the profile's process is looked for
 * beside the profile and then in /tmp, and is read again only once it has changed. */
void jit_map_apply(struct jit_map *map, struct profile *profile);

/* The two halves of that, for a map that is already in memory. The map takes over `input`. */
void jit_map_parse(struct jit_map *map, struct input input);
void jit_map_name(struct jit_map *map, struct profile *profile);

void jit_map_free(struct jit_map *map);
