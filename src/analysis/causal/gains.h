/* What speeding up each line would gain, from a causal profile. docs/internals/methods.md says how.
 */
#pragma once

#include "profile/coz_profile.h"

/* An experiment is disturbed if its threads waited for a core for more of their time than this. */
#define GAINS_MOST_CORE_WAIT 0.15

/* `gain` is the share of time saved, for each visit or operation. The 95% interval is NAN if no
 * experiment was repeated. */
struct gain_point {
    double speedup, gain, low, high;
    size_t experiments;
};

/* Judged on all the speed-ups together, so that one lucky point proves nothing. */
enum gain_effect { EFFECT_GAIN, EFFECT_UNSURE, EFFECT_NONE, EFFECT_LOSS };
extern const char *const gains_effect_names[];

/* One line, as seen from one progress point. */
struct gain_curve {
    struct coz_line line;
    const char *point;
    bool is_latency;
    enum gain_effect effect;
    double baseline;     /* Nanoseconds for each visit or operation. */
    double sample_share; /* Of all lines' samples; NAN if the file has none. */
    size_t experiments;
    VECTOR(struct gain_point) points; /* By speed-up, from 0. */
    struct gain_point best;           /* Of those above 0. */
};

struct gains {
    VECTOR(struct gain_curve) curves; /* Proven gains first, and then by the best gain. */
    size_t disturbed;                 /* Experiments. */
    bool omits_disturbed;
    bool is_too_busy;     /* Most were disturbed, so the result cannot be trusted. */
    double core_wait;     /* The mean of those that are used; NAN if unknown. */
    bool lacks_in_flight; /* A latency point is ranked by its throughput instead. */
};

void gains_analyze(const struct coz_profile *profile, struct gains *gains);
void gains_free(struct gains *gains);
