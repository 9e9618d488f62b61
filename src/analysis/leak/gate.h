/* Decides whether a run passes `leaks --fail-above`. Missing evidence is no pass. */
#pragma once

#include "analysis/leak/leaks.h"

enum gate_outcome {
    GATE_PASSED,
    /* It cannot tell, because: */
    GATE_TOO_COARSE, /* growth of the limit's size could have gone unsampled */
    GATE_IN_NOISE,   /* the limit lies within the 95% interval of what was counted */
    GATE_DOUBTFUL,   /* growth that may go on, or is lost at no known site, would pass the limit */
    GATE_NO_TREND,
    GATE_NO_SCAN,
    GATE_CRASHED,
    GATE_UNSEEN, /* growth that it cannot see into would pass the limit */
    GATE_DROPS,
    /* It can: */
    GATE_ABOVE,
};

struct gate {
    enum gate_outcome outcome;
    double bytes;             /* What was set against the limit. */
    struct interval interval; /* Around that, for GATE_IN_NOISE. */
};

/* `allows_blind` accepts a crash, a skipped scan, unseen growth and an allocator that is not
 * hooked. */
struct gate gate_check(const struct series *series, const struct leaks *leaks, double limit,
                       bool allows_blind);
