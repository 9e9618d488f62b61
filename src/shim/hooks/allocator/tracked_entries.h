/* With HEAP_PROFILE_REACH, each hook's real function is replaced by a wrapper that records and
 * clears blocks (reach/tracking.h). The hooks themselves stay as they are. */
#pragma once

/* For start-up, once the hooks are connected and before any block is allocated. */
void tracked_entries_connect(void);
