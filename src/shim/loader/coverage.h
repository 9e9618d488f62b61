/* Allocations that the hooks cannot see. */
#pragma once

/* Says on stderr which, and what to do about it. For start-up. */
void coverage_warn(void);
