/* What the user chooses about a report. */
#pragma once

#include "analysis/blame/blame.h"
#include "profile/filter.h"

/* A page of this size still opens in a second or two. */
#define REPORT_MOST_CHANGES 3000000

struct report_options {
    const char *type; /* The sample type to show first; NULL for the default. */
    bool omits_source;
    const char *source_folder; /* Searched first for source files; may be NULL. */

    /* Snapshots are left out evenly until the sites' live bytes change about this many times in
     * all. Once the page has a tenth as many call paths, further processes without a leak of note
     * get only their headline. 0 keeps everything. */
    size_t most_changes;

    /* What the profiles were loaded with, which the page tells of. */
    const struct filter *filter;
    const struct blame_rules *blame_rules;
};
