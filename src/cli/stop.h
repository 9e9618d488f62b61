/* For commands that run until they are told to stop. */
#pragma once

#include <stdbool.h>

/* From now on, SIGHUP, SIGINT and SIGTERM ask for a stop and interrupt a wait, unless ignored. */
void stop_listen(void);

bool stop_is_asked(void);
