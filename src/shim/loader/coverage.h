/* Allocations that the hooks cannot see. */
#pragma once

#include <stdbool.h>

/* Says on stderr which, and what to do about it. For start-up. A linked-in allocator is no news to
 * someone who `records_mappings`. */
void coverage_warn(bool records_mappings);
