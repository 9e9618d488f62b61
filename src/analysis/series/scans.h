/* Brings what a scan found to the sites of a series. */
#pragma once

#include "analysis/series/series.h"

/* Call it before `series->last` moves on. Snapshots repeat a scan until there is a newer one.
 * `site_of` has each sample's site. */
void scans_add(struct series *series, const struct profile *profile, const uint32_t *site_of);
