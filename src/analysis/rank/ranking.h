/* The rows of `top` and `diff`: call paths by one sample type, each with its uncertainty. */
#pragma once

#include "analysis/interval.h"
#include "analysis/rank/grouping.h"

enum certainty { CERTAINTY_UNKNOWN, CERTAINTY_ESTIMATED, CERTAINTY_EXACT };

struct row {
    uint32_t path;
    int64_t value;         /* In a diff, `after` minus `before`. */
    int64_t before, after; /* Without a diff, 0 and `value`. */
    int64_t objects;       /* The objects that go with `value`, if the ranking `has_objects`. */
    double resident;       /* Of live bytes, by the latest scan; NAN if unknown. */
    enum certainty certainty;
    struct interval interval; /* Around `value`, unless the certainty is unknown. */
    bool within_noise;        /* In a diff: the interval includes 0. */
};

struct ranking {
    const struct profile *before, *after; /* `before` is NULL without a diff. */
    struct sample_type type;
    bool has_objects;
    bool same_run; /* The two share samples. */
    bool rebuilt;  /* The two come from different builds, so paths were matched by name. */
    struct paths paths;
    VECTOR(struct row) rows; /* Largest first, those within noise last, and none that is 0. */
    struct row total;        /* Has no path. */
};

/* A NULL type is the default of `after`. The profiles must outlive the ranking. After an error
 * there is nothing to free. */
struct error *ranking_make(const struct profile *before, const struct profile *after,
                           const char *type, struct grouping grouping, struct ranking *ranking);

void ranking_free(struct ranking *ranking);
