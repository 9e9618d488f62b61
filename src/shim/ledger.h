/* The counting: adds each sample to its site and to the run's totals, and takes it off again.
 * Everything but the counts of drops needs the table lock. */
#pragma once

#include "shim/live.h"
#include "shim/regions.h"

extern struct record_totals ledger_totals __attribute__((visibility("hidden")));

void ledger_reset(void);
void ledger_set_interval(uint64_t interval);

void ledger_charge(const struct live_sample *sample);
void ledger_credit(const struct live_sample *sample, uint64_t now);

/* For a mapping, of which any part may go: the arguments are a regions_listener's. */
void ledger_credit_region(const struct region *region, uint64_t bytes, int pieces_left,
                          uint64_t now);

enum ledger_drop { LEDGER_DROPPED_SAMPLE, LEDGER_DROPPED_FREE, LEDGER_FAILED_SNAPSHOT };
void ledger_count_drop(enum ledger_drop what);

/* The totals, with the drops. */
void ledger_copy_totals(struct record_totals *out);

/* Sums the totals anew, after a fork interrupted a change. */
void ledger_repair(void);
