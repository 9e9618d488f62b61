/* Once finalization has begun, Python ends each daemon thread that asks for the GIL, and all that
 * the thread's stack held is abandoned. The last scan has to come before that. */
#pragma once

/* For the constructor, once an interpreter has been looked for. */
void python_threads_connect(void);
