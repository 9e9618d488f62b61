/* Allocations that the hooks cannot see. */
#pragma once

#include <stdbool.h>

/* Says on stderr which, and what to do about it, and returns the name of an allocator that is not
 * hooked, or "". For start-up. Someone who `records_mappings` gets no warning of that, and someone
 * who records `only_mappings` has asked for no allocator. */
const char *coverage_check(bool records_mappings, bool only_mappings);
