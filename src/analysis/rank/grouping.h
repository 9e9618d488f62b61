/* Joins call paths into coarser rows, each a path of one frame. */
#pragma once

#include "analysis/blame/blame.h"

/* A line, a function and a module are those of the blamed frame. */
enum group_key { GROUP_PATH, GROUP_LINE, GROUP_FUNCTION, GROUP_MODULE, GROUP_THREAD, GROUP_KEYS };

struct grouping {
    enum group_key key;
    const struct blame *blame; /* May be NULL. */
};

/* Replaces each sample's path with that of its group, which it adds to `paths`. */
void grouping_apply(struct grouping grouping, const struct profile *profile, struct paths *paths,
                    uint32_t *path_of_sample);
