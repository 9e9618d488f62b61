/* Decides whether `top` or `diff` passes --fail-above. The whole interval must lie on one side of
 * the limit, so that sampling does not decide. */
#pragma once

#include "analysis/rank/ranking.h"

struct limit {
    double amount; /* In the type's unit, or per cent of the old total. Negative for no limit. */
    bool is_percent;
};

struct limit_check {
    enum { LIMIT_KEPT, LIMIT_PASSED, LIMIT_IN_NOISE, LIMIT_LACKS_BLOCKS } outcome;
    double amount;          /* The limit in the type's unit. */
    int64_t finer_interval; /* In the noise: a sampling interval that would most likely tell. */
};

struct limit_check limit_check(const struct ranking *ranking, struct limit limit);
