/* 95% intervals for sampled estimates. docs/internals/sampling.md has the mathematics. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A sum of weighted samples. All zero is the exact estimate of nothing. */
struct estimate {
    double value, variance;
    double step;  /* The most that a unit of value could add to the variance; see interval_step. */
    bool sampled; /* False if the value is known to be exact. */
};

struct interval {
    double low, high;
};

/* The step for a site whose smallest block has `size` bytes, when counting bytes or objects. */
double interval_step(int64_t sampling_interval, int64_t size, bool bytes);

/* Adds an estimate made from other samples. */
void interval_add(struct estimate *sum, struct estimate other);

struct interval interval_of(struct estimate estimate);

/* For `gain` minus `loss`, which share no samples. With `same_run` they are what came and what went
 * between two snapshots; without, two whole measurements. */
struct interval interval_of_change(struct estimate gain, struct estimate loss, bool same_run);

/* One site in two snapshots of a run. */
struct site_history {
    struct estimate live_before, live_after;
    double allocated, allocated_variance; /* Between the two. */
    double young_share; /* At least the share of `live_after` that was allocated between them. */
};

/* Leaves out the samples that both snapshots hold. */
void interval_split(const struct site_history *history, struct estimate *gain,
                    struct estimate *loss);
