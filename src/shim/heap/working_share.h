/* How much of the recent past the process has had for itself. One that works without a break on a
 * crowded machine gets only part of a processor; time that it chose to wait counts as its own,
 * unless the run favours time: a CPU profile has no waits to hide the cost in. */
#pragma once

#include <stdint.h>

enum { WORKING_SHARE_WHOLE = 256 };

/* In parts of WORKING_SHARE_WHOLE. It needs the table lock, and seldom asks the kernel. */
uint32_t working_share(uint64_t now);
