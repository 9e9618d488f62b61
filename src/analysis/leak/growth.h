/* The model of growth: tells from a curve of bytes over time whether it is still rising. The curve
 * is either live bytes in each snapshot, or what one snapshot holds, added up by time of
 * allocation. docs/internals/verdicts.md states the tests. */
#pragma once

#include <stddef.h>

#include "analysis/interval.h"

struct curve {
    const double *time, *bytes, *variance;
    const double *work;  /* Another clock, which slows down when the load does; may be NULL. */
    size_t count;        /* At least 2. */
    double turnover;     /* The share of the blocks of half time that were freed by the end. */
    double early_step;   /* What a sample stood for at half time; see interval_step. */
    const double *freed; /* The line's own frees so far; may be NULL. */
    const double
        *load; /* The program's, so far. It fell for good after `quiet`, unless that is 0. */
    size_t quiet;
};

enum shape {
    SHAPE_FLAT,     /* No growth beyond noise, or too little to matter. */
    SHAPE_WAVES,    /* Fills and empties. */
    SHAPE_LEVELLED, /* Grew, and stopped. */
    SHAPE_CAPPED,   /* Grew, and now frees its oldest blocks for new ones. */
    SHAPE_FADING,   /* Grows ever more slowly, towards a limit. */
    SHAPE_SLOWING,  /* Between that and growth without bound. */
    SHAPE_IDLE,     /* Grew for as long as the program was busy, which was not long. */
    SHAPE_BRIEF,    /* Grew in too few steps, or for too short a time, to tell. */
    SHAPE_NOISY,    /* Grew, but on too few samples to tell how. */
    SHAPE_GROWING,
};

struct growth {
    enum shape shape;
    size_t first, last; /* The points between which the rate holds. */
    double since;       /* The time of the first. */
    double settled;     /* The time by which it had all but reached its last value. */
    bool is_late, is_slowing, is_even, has_pauses;
    bool follows_load; /* After `last` it grew more slowly, as the load had fallen. */
    bool is_old;       /* Beyond doubt, it did not come mostly at the end. */
    bool is_certain;   /* The rise is more than noise, whatever its shape. */
    double bytes;      /* What it grew by, leaving out a start-up. */
    double rate;
    struct interval rate_interval;
};

struct growth growth_of(const struct curve *curve);

/* With samples that stand for `weight` bytes each, the least even growth that 95 runs in 100 show
 * as SHAPE_GROWING, and the least that they show as `is_certain`. */
double growth_least_seen(double weight);
double growth_least_noticed(double weight);
