/* Reads the lines of source code that frames point to. A profile from elsewhere can name any path,
 * and a report is passed on, so only regular files with the ending of a source file are read. */
#pragma once

#include "profile/profile.h"

struct report_source {
    const char *folder; /* If set, each path's tails are tried under it first, longest first. */
    double time;        /* The profile's Unix time, or 0. */

    size_t newer_count; /* Set by reading: the files changed after `time`, and one of them. */
    const char *newer;
};

/* Returns each frame's line, trimmed and interned, or NULL. The caller frees the array. */
const char **report_source_read(struct report_source *source, const struct frame_list *frames);
