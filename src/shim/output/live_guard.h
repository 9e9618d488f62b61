/* Keeps the program alive when someone empties the live profile's file, after which a touch of its
 * mapping raises SIGBUS. Needs the table lock.
 *
 * Before each update the kernel is asked whether the mapping is still there. That costs as much as
 * a sample, and leaves a short gap. So a busy process also gets a handler, if SIGBUS is unused, and
 * then need not ask. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Call it whenever the mapping changes. `used` bytes of its `size` may be touched. */
void live_guard_watch(void *start, size_t size, size_t used);

/* Whether the mapping may be touched. `now` is any clock in nanoseconds, the same for all calls. */
bool live_guard_is_intact(uint64_t now);
