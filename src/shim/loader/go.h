#pragma once

#include <stdbool.h>

/* Whether the program is written in Go, and starts its threads without libc. For start-up. */
bool go_is_without_cgo(void);
