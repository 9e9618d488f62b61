/* Carries a site's leads and contents from a snapshot into the series. */
#pragma once

#include "analysis/series/series.h"

void site_leads_add(struct series *series, const struct profile *profile, const struct reach *reach,
                    struct series_lost *lost, struct series_held *held);
