/* An attached profile does not see the frees of blocks from before it. A full cache that replaces
 * those grows in the profile just as a leak does, but the process does not grow with it. */
#pragma once

#include "analysis/leak/finding.h"

/* Makes a leak unsure unless the process's own growth bears it out. */
void older_blocks_weigh(const struct series *series, struct finding *findings, size_t count);
