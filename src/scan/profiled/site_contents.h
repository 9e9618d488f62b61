/* What a site's lost blocks have in common. This is the only part of a scan that copies the
 * program's data into the result, and it runs only if the user has asked for that. */
#pragma once

#include "scan/profiled/site_leads.h"

/* Adds to the result, which must have no modules yet. */
void site_contents_find(struct summary *summary, const struct suspects *suspects);
