/* How much more memory the process could use before the system or its cgroup runs out. */
#pragma once

#include <stdint.h>

/* Cached files count as free. UINT64_MAX if nothing is known. */
uint64_t headroom_bytes(void);
