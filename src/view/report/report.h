/* Writes the HTML report: the page in report/, with a profile inside it as JSON. The caller checks
 * the stream for errors. */
#pragma once

#include <stdio.h>

#include "analysis/leak/leaks.h"

/* A page of this size still opens in a second or two. */
#define REPORT_MOST_CHANGES 3000000

struct report_options {
    const char *type; /* The sample type to show first; NULL for the default. */
    bool omits_source;
    const char *source_folder; /* Searched first for source files; may be NULL. */

    /* Snapshots are left out evenly until the sites' live bytes change about this many times in
     * all. 0 keeps every snapshot. */
    size_t most_changes;
};

struct error *report_write_run(const struct series *series, const struct leaks *leaks,
                               const struct report_options *options, FILE *stream);

/* Any profile, in its own units, without verdicts or a timeline. */
struct error *report_write_profile(const struct profile *profile, const struct blame *blame,
                                   const struct report_options *options, FILE *stream);
