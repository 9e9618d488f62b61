/* Chooses the experiments. They come in short rounds on one line, each with a baseline of its own,
 * so that a change in the machine's speed or in the program's phase falls on both sides. */
#pragma once

#include "experiment/trial.h"

enum { SCHEDULE_ANY_SPEEDUP = -1, SCHEDULE_LEAST_SAMPLES = 3 /* before a line is tried */ };

struct line_turns {
    double counted; /* Its samples up to the last round. */
    double recent;  /* The same, with older ones fading. */
    double deficit; /* The rounds that it is due. */
    unsigned trials;
    bool has_stalled;
};

/* Set the first two fields and zero the rest. */
struct schedule {
    int fixed_percent;
    uint64_t length; /* The least length of an experiment. */

    VECTOR(struct line_turns) lines;
    uint64_t visits[CAUSAL_MAX_POINTS], visits_read_at;
    struct reference_point reference;
    union causal_experiment round[3];
    unsigned left; /* Experiments of the round that are still to run. */
};

/* Runs the next experiment that can be completed, and adds it to the profile. Returns false when
 * monitor_wait does. */
bool schedule_run_next(struct schedule *schedule, struct monitor *monitor,
                       struct coz_profile *profile);

void schedule_free(struct schedule *schedule);
