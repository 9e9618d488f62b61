/* The model of growth: tells from a curve of bytes over time whether it is still rising. The curve
 * is either live bytes in each snapshot, or what one snapshot holds, added up by time of
 * allocation. docs/finding-a-leak.md states the tests and their parameters. */
#pragma once

#include <stddef.h>

#include "analysis/interval.h"

struct curve {
    const double *time, *bytes, *variance;
    const double *work; /* Another clock, which slows down when the load does; may be NULL. */
    size_t count;       /* At least 2. */
    double turnover;    /* The share of the blocks of half time that were freed by the end. */
    double early_step;  /* What a sample stood for at half time; see interval_step. */
};

enum shape {
    SHAPE_FLAT,     /* No growth beyond noise, or too little to matter. */
    SHAPE_WAVES,    /* Fills and empties. */
    SHAPE_LEVELLED, /* Grew, and stopped. */
    SHAPE_FADING,   /* Grows ever more slowly, towards a limit. */
    SHAPE_SLOWING,  /* Between that and growth without bound. */
    SHAPE_BRIEF,    /* Grew in too few steps, or for too short a time, to tell. */
    SHAPE_NOISY,    /* Grew, but on too few samples to tell how. */
    SHAPE_GROWING,
};

struct growth {
    enum shape shape;
    size_t first;   /* The rate holds from this point to the last. */
    double since;   /* The time of that point. */
    double settled; /* The time by which it had all but reached its last value. */
    bool is_late, is_slowing, has_pauses;
    bool is_old;     /* Beyond doubt, it did not come mostly at the end. */
    bool is_certain; /* The rise is more than noise, whatever its shape. */
    double bytes;    /* What it grew by, leaving out a start-up. */
    double rate;
    struct interval rate_interval;
};

struct growth growth_of(const struct curve *curve);

/* With samples that stand for `weight` bytes each, the least even growth that 95 runs in 100 show
 * as SHAPE_GROWING, and the least that they show as `is_certain`. */
double growth_least_seen(double weight);
double growth_least_noticed(double weight);
