/* What a scan found lost, as findings. */
#pragma once

#include "analysis/leak/finding.h"
#include "analysis/leak/timeline.h"

/* A scan counts every lost block, but only sampled ones have a site. */
struct lost_totals {
    double error;    /* By how many bytes the sites fall short of the count. */
    double variance; /* Of the sites' sum. */
};

struct lost_totals lost_totals_of(const struct series *series);

/* These two give a finding without sites if the line has no such part. The site that has most of it
 * comes first. The first takes from `unplaced` what it adds to the samples' estimate. */
struct finding lost_finding(const struct timeline *timeline, bool is_job, struct lost_totals totals,
                            const uint32_t *sites, size_t count, double *unplaced);
struct finding lost_probable_finding(const struct timeline *timeline, const uint32_t *sites,
                                     size_t count);
