/* The report's data for a whole run: the sites' details and measures, and under `run`
 *
 *   headline, memory, leaked, peak {bytes, elapsed}, progress (names)
 *   memoryIsNews  true if the sites do not account for RSS
 *   timed      false if `elapsed` only counts snapshots
 *   end        the last moment before any teardown
 *   moments    the snapshots kept: source, trigger, elapsed, live, rss, anonymous, held
 *   findings   verdict, sites, live, most (at any moment), rate, low, high, perProgress, evidence
 *   histories  for each site, the changes of its live bytes. A change is two numbers: twice the
 *              moments since the last change, plus 1 for a fall; and the size of the step. A number
 *              is 5 bits a character, lowest first, plus 32 if more follow, plus 63.
 */
#pragma once

#include "view/report/report_data.h"

void report_run_add(struct report_data *data, const struct series *series,
                    const struct leaks *leaks, size_t most_changes);
