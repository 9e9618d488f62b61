/* Carries a site's leads and contents from a snapshot into the series. */
#pragma once

#include "analysis/series/series.h"

void site_leads_add(struct series *series, const struct profile *profile, const struct reach *reach,
                    struct series_lost *lost, struct series_held *held);

/* Starts each lead's stack at the first frame that tells, and names the maker of its owner. An
 * allocation is blamed as a site is. Of any other stack only the runtime's frames are left out. */
void site_leads_blame(const struct series *series, const struct blame *blame,
                      struct series_leads *leads);
