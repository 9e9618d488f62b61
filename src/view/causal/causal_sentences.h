/* What every view of a causal profile says. All text is interned, and not yet made printable. */
#pragma once

#include "analysis/causal/gains.h"

/* "parser.c:12", with as many folders as tell it from the other ranked files. */
const char *causal_sentence_line(const struct gains *gains, struct coz_line line);

/* The name of the curve's progress point, without the folder if it is named by its place. */
const char *causal_sentence_point(const struct gain_curve *curve);

static inline bool causal_is_same_point(const struct gain_curve *one,
                                        const struct gain_curve *other)
{
    return one->point == other->point && one->is_latency == other->is_latency;
}

/* The one thing to take from the ranking. */
const char *causal_sentence_headline(const struct coz_profile *profile, const struct gains *gains);

/* "120 experiments on 4 lines in 45.0 s" */
const char *causal_sentence_facts(const struct coz_profile *profile, const struct gains *gains);

#define CAUSAL_SENTENCE_AT_LEAST                                                                   \
    "Only time inside the allocator counts; cache misses and page faults elsewhere would add to "  \
    "it."

/* Reasons to doubt the result. The list ends with NULL. */
struct causal_warnings {
    const char *texts[3];
};
struct causal_warnings causal_sentence_warnings(const struct coz_profile *profile,
                                                const struct gains *gains);
