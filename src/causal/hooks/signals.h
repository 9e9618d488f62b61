/* Handles the timers' signal, and passes on those by which libc cancels a thread. */
#pragma once

#include <stdbool.h>

bool signals_install(void);
