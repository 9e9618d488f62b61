/* Brings the evidence of a scan for lost blocks to findings. */
#pragma once

#include "analysis/leak/finding.h"

/* A scan counts every lost block, but only sampled ones have a site. */
struct lost_totals {
    double error;        /* By how many bytes the sites fall short of the count. */
    double variance;     /* Of the sites' sum. */
    bool skips_clean_up; /* It is a job, and dropped something at exit. */
};

struct lost_totals lost_totals_of(const struct series *series);

/* If a part of the finding is probably lost, returns true and moves that to `probable`. */
bool lost_split_probable(const struct series *series, struct finding *finding,
                         struct finding *probable);

/* Makes a leak of a finding that has lost blocks, and otherwise notes what holds it. If only a part
 * is lost, returns true and puts the other part in `rest`. Takes from `unplaced` what it adds to
 * the finding's bytes. */
bool lost_apply(const struct series *series, struct lost_totals totals, struct finding *finding,
                struct finding *rest, double *unplaced);
