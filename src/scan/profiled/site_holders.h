/* For each site of a summary: the root that holds most of it, and the sites whose lost blocks point
 * to its lost ones. */
#pragma once

#include "scan/profiled/summary.h"

void site_holders_describe(struct summary *summary);
void site_holders_find_owners(struct summary *summary);
