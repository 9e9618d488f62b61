/* Tells from a curve of bytes over time whether it is still growing. The curve is either a site's
 * live bytes in each snapshot, or what one snapshot holds, added up by time of allocation. */
#pragma once

#include "analysis/interval.h"

#include <stddef.h>

struct curve {
    const double *time, *bytes, *variance;
    const double *work; /* Another clock, which slows down when the load does; may be NULL. */
    size_t count;       /* At least 2. */
    bool frees;         /* Blocks may have been replaced, so that samples come and go. */
    bool resized;       /* Its blocks are reallocated ever larger. */
    double interval;    /* The most that one sample may stand for beyond what the variances show. */

    /* The share of the last bytes that were allocated before `time`; may be NULL. */
    double (*share_before)(const struct curve *curve, double time);
};

/* The first four are bounded. */
enum shape {
    SHAPE_FLAT,     /* No growth beyond noise. */
    SHAPE_WAVES,    /* Fills and empties. */
    SHAPE_LEVELLED, /* Grew, and stopped. */
    SHAPE_FADING,   /* Grows ever more slowly, and is nearly there. */
    SHAPE_SLOWING,  /* Grows more slowly than it did; it may or may not stop. */
    SHAPE_TINY,     /* Grows by too little to matter. */
    SHAPE_FEW,      /* Grew in too few steps, or for too short a time, to tell. */
    SHAPE_NOISY,    /* Grew by little more than its noise. */
    SHAPE_GROWING,
};

struct growth {
    enum shape shape;
    size_t first;   /* The rate holds from this point to the last. */
    size_t settled; /* The point by which it had all but reached its last value. */
    size_t rises;   /* Between points, counting only bytes that then stayed. */
    bool late, in_bursts, doubles;
    double top, rate;
    struct interval rate_interval;
};

/* `scratch` has room for the curve's points. */
struct growth growth_of(const struct curve *curve, double *scratch);
