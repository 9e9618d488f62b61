/* musl maps its memory past the hooks, and keeps records of its own there that point to the
 * program's blocks. So that memory stays among a scan's roots, and a block is cleared as it is
 * freed, lest its old pointers hide a leak. */
#pragma once

/* For start-up, before tracked_entries_connect. It does nothing on another allocator. */
void musl_frees_connect(void);
