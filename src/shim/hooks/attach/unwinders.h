/* The loader does not know an attached shim. But an exception or a thread's cancellation must be
 * able to pass through a hook, so the two functions by which unwinders find code are made to report
 * the shim too. That is never undone, since a thread may stay in a hook after detaching. */
#pragma once

#include <stdbool.h>

/* Needs the loader's lock. False, with nothing changed, if something else has replaced them. */
bool attach_unwinders_connect(void);
