/* The waits that fail when a scan stops their thread. These hooks note each one's deadline, so that
 * it can go on for just the time that is left (reach/interrupted_call.h). */
#pragma once

/* For start-up, and only with HEAP_PROFILE_REACH. */
void timed_waits_connect(void);
