/* Under `ulimit -v` or `-d`, the shim's tables may hold what the program needs. The program comes
 * first: the record of blocks goes, and if that is not enough, the recording ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Call it when a request for `size` bytes has failed. If it returns true, try once more. It keeps
 * errno. */
bool shortage_make_room(size_t size);

/* Whether the kernel would give so much now. */
bool shortage_would_fit(size_t size);
