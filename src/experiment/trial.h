/* Runs one experiment. It is measured in a steady state, after a warm-up, and from one visit to a
 * progress point to another, so that no part of a slow operation is counted without the rest. */
#pragma once

#include "experiment/monitor.h"

/* The progress point at whose visits a measurement begins and ends. */
struct reference_point {
    size_t index;
    uint64_t period; /* Its usual time between visits. */
};

enum trial_outcome {
    TRIAL_DONE,
    TRIAL_STALLED, /* The point was not reached in time. */
    TRIAL_STOPPED, /* The program has ended, or the deadline has come. */
};

/* Measures for at least `length` nanoseconds. If done, it has added the result to `profile`. No
 * line is selected afterwards. */
enum trial_outcome trial_run(struct monitor *monitor, union causal_experiment experiment,
                             struct reference_point reference, uint64_t length,
                             struct coz_profile *profile);
