/* Numbers call paths by what they read like, so that stacks which symbolize alike become one, also
 * across profiles with different load addresses. A zeroed table is empty, and compares lines. */
#pragma once

#include "profile/profile.h"
#include "util/map.h"

struct path {
    const uint32_t *frames; /* Indexes into the table's `frames`, leaf first. */
    uint32_t depth;         /* At least 1: an empty stack has the frame "[unknown]". */
    uint8_t kind, cut;      /* Part of the path's identity. */
};

struct paths {
    bool ignore_lines; /* Set it before adding, to tell frames apart by function alone. */
    VECTOR(struct path) list;
    struct frame_list frames; /* Of frames that count as equal, the first one seen. */
    struct keyset frame_keys, path_keys;
    struct map unnamed; /* By offset, the latest frame without a name there, plus 1. */
};

/* Returns each sample's index into `list`, for the caller to free. */
uint32_t *paths_add_profile(struct paths *paths, const struct profile *profile);

/* Returns the index of one path. */
uint32_t paths_add(struct paths *paths, const struct frame *frames, size_t depth,
                   enum sample_kind kind, enum sample_cut cut);

/* Returns the index of one frame, which need be in no path. */
uint32_t paths_add_frame(struct paths *paths, const struct frame *frame);

/* Replaces the contents of `frames` with those of a path. */
void paths_frames(const struct paths *paths, uint32_t path, struct frame_list *frames);

void paths_free(struct paths *paths);
