/* The memory map that follows the samples in gperftools' and jemalloc's formats. */
#pragma once

#include "profile/profile.h"
#include "util/lines.h"

/* Whether this line starts the map. */
bool maps_is_heading(struct cursor line);

/* Reads the rest of `lines`, in the form of /proc/PID/maps or in pprof's short form, adds a module
 * for each executable mapping of a file, and calls maps_assign. Fails if the map is cut. */
struct error *maps_read(struct lines *lines, struct profile *profile);

/* Gives each location that has an address and no module the loaded module that holds it, and marks
 * the program's module if none is marked. Call it after adding the last location. */
void maps_assign(struct profile *profile);
