/* The report's data for a whole run: the sites' details and measures, and under `run`
 *
 *   coverage, memory    sentences
 *   memoryIsNews        true if the sites do not account for RSS
 *   isJob, isScanned, isAttached, unplaced (bytes lost at no known site), progress (names)
 *   peak       bytes, elapsed, and rss: the most there was, if that is far less, and otherwise 0
 *   timed      false if `elapsed` only counts snapshots
 *   findings   verdict, reach ("lost", "dropped", "held" or ""), evidence, sites, holder, type,
 *              members;
 *              the bytes live, most, growth, lost, resident, pinned and peak; lostBlocks;
 *              isUntouched, if much is not in RAM; rate, low, high, perProgress
 *
 * and what report_timeline.h lists.
 */
#pragma once

#include "analysis/leak/leaks.h"
#include "view/report/report_data.h"

/* A measure that is zero at every site is one that the format lacks. */
bool report_run_has_measure(const struct series *series, const char *name);

void report_run_add(struct report_data *data, const struct series *series,
                    const struct leaks *leaks, size_t most_changes);
