/* Hooks the allocators that are linked into the program or a library. */
#pragma once

#include <stdint.h>

/* For start-up, once the other hooks are connected: those in the objects loaded so far. */
void allocators_connect(void);

/* Call it with an address in an object whose constructors are about to run. */
void allocators_before_constructors(uintptr_t address);
