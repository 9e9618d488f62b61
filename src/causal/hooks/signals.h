/* Keeps the timers' signal handled and unblocked. The program may use the same signal: its handler
 * gets those that are not the timers'. */
#pragma once

#include <stdbool.h>

bool signals_install(void);
