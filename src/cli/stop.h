/* For commands that run until they are told to stop. */
#pragma once

#include <stdbool.h>

/* From now on, SIGHUP, SIGINT and SIGTERM interrupt a wait and are noted, unless they are ignored.
 */
void stop_listen(void);

bool stop_is_asked(void);
