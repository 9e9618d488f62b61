/* Adds each sample to its site and to the run's totals, and takes it off again.
 * Everything but the counts of drops needs the table lock. */
#pragma once

#include "shim/heap/blocks.h"
#include "shim/heap/regions.h"

extern struct record_totals counters_totals __attribute__((visibility("hidden")));

void counters_reset(void);
void counters_set_interval(uint64_t interval);

void counters_add(const struct sample *sample);
void counters_remove(const struct sample *sample, uint64_t now);

/* For a mapping, of which any part may go: the arguments are a regions_listener's. */
void counters_remove_region(const struct region *region, uint64_t bytes, int pieces_left,
                            uint64_t now);

enum counters_drop { COUNTERS_DROPPED_SAMPLE, COUNTERS_DROPPED_FREE, COUNTERS_FAILED_SNAPSHOT };
void counters_count_drop(enum counters_drop what);

/* The totals, with the drops. */
void counters_copy_totals(struct record_totals *out);

/* After a fork interrupted a change: counts that site and the totals anew. Repair the tables of
 * blocks and regions first. */
void counters_repair(void);
