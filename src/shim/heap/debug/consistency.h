/* For the debug build: see shim/base/debug/invariant.h. */
#pragma once

/* Checks that the samples, the sites and the totals agree. Needs the table lock, with the batches
 * counted. */
void consistency_check(void);
