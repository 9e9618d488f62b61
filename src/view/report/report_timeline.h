/* The part of a run's data that follows it through time. It adds to `run`
 *
 *   moments    the snapshots kept: source, trigger, elapsed, live, rss, held, interval
 *              (of sampling), birthWidth
 *   end        the last moment before any teardown
 *   histories  for each site, the changes of its live bytes, packed. A change is the moments since
 *              the last change, then a step: twice its size, plus 1 for a fall.
 *   tallies    likewise the changes of the TALLY_ fields, where a number with a bit for each field
 *              that changed comes before the steps. Absent if nothing is known of noise.
 *   sharesSamples  true if a block is sampled either in every snapshot or in none
 */
#pragma once

#include "analysis/series/series.h"
#include "view/report/report_data.h"

/* Whether the run was sampled, and its files tell how far off that may be. */
bool report_timeline_has_noise(const struct series *series);

/* The most changes that the page gets if it keeps so many of the series' points. */
size_t report_timeline_cost(const struct series *series, size_t moment_count);

/* `end` is a point. With 0 for `most_changes` every point is kept. */
void report_timeline_add(struct report_data *data, const struct series *series, size_t end,
                         size_t most_changes);
