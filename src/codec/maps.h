/* The memory map that follows the samples in gperftools' and jemalloc's formats. */
#pragma once

#include "profile/profile.h"
#include "util/cursor.h"

/* Whether this line starts the map. */
bool maps_is_heading(struct cursor line);

/* Adds a module if the line, in the form of /proc/PID/maps, is an executable mapping of a file. */
void maps_read_line(struct cursor line, struct profile *profile);

/* Gives each location that has an address and no module the loaded module that holds it, and marks
 * the program's module if none is marked. Call it after adding the last location. */
void maps_assign(struct profile *profile);
