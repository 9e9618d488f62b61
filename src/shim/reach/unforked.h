/* What fork does not hand to a copy, though it may hold pointers: memory marked MADV_DONTFORK or
 * MADV_WIPEONFORK, and the data that epoll keeps for the program. */
#pragma once

#include "shim/reach/memory_map.h"
#include "shim/reach/pause.h"

/* Call it just before the fork, while no other thread runs. Finding marked memory doubles the
 * pause, so that is done only after unforked_expect_memory. */
enum scan_obstacle unforked_save(struct paused_process *process);
void unforked_expect_memory(void);

/* In the copy, first of all: puts the memory back, and reads the map. */
enum scan_obstacle unforked_restore(mappings *map);
