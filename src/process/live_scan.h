/* The part of a live profile that is about scans for lost blocks. */
#pragma once

#include "common/live_layout.h"

/* Zeroed if it cannot be read. */
struct live_scan live_scan_state(int file);

/* The latest result, for the caller to free; or NULL. */
struct scan_result *live_scan_read(int file, const struct live_scan *state);

/* Takes the contents out of a result that is about to be published. Only this tool will then read
 * it with them. Call it from one thread. */
void live_scan_withhold_contents(struct scan_result *result);
