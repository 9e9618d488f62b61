#pragma once

/* For start-up, where the tracked entries are not used. The hooks' fast paths jump to the allocator
 * and never see its result. So once the shim's tables grow under a limit on memory, wrappers are
 * put in between, which make room when an allocation fails (recording/shortage.h). */
void retrying_entries_connect(void);
