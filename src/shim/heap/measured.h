/* Regions of code that the program measures. Each counts, by site, the samples that were born while
 * it was open, and has a peak of its own. Everything here needs the table lock. */
#pragma once

#include "shim/heap/blocks.h"

struct measured_tally {
    struct record_counts counts;
    /* As in struct record_site. */
    uint64_t peak_epoch, peak_bytes;
    unsigned __int128 peak_variance, live_variance, allocated_variance;
};

struct measured {
    struct measured *next; /* of those that are open */
    uint64_t start, end;   /* in the run's time; `end` is 0 while it is open */
    uint64_t interval;     /* the longest that it accepts */
    uint64_t peak_time, dropped_samples;
    uint32_t generation; /* the run's */
    uint32_t capacity;
    struct measured_tally total, *sites; /* by id */
};

extern struct measured *measured_open __attribute__((visibility("hidden")));

/* Set `start` and `interval`, and zero the rest. No sample so far may be born after `start`. */
void measured_begin(struct measured *region);
void measured_end(struct measured *region, uint64_t now);

/* For an ended region. It needs no lock. */
void measured_release(struct measured *region);

/* For counters.c, while `measured_open`. */
void measured_add(const struct sample *sample);
void measured_remove(uint32_t site, const struct sample_weight *weight, uint64_t birth);

/* Put the region's figures in place of the run's. */
void measured_fill_totals(const struct measured *region, struct record_totals *totals);
void measured_fill_site(const struct measured *region, uint32_t id, struct record_site *site);
