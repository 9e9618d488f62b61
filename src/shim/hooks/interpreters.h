/* An interpreter's teardown frees most objects and abandons the rest, so the last scan comes as it
 * begins. */
#pragma once

/* For the shim's constructor. */
void interpreters_connect(void);
