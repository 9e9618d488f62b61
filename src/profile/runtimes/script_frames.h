/* A script's frames in a profile, and the native frames of the interpreter that runs them. */
#pragma once

#include "profile/profile.h"

/* Adds a frame that the shim has recorded, and returns the index of its location. The strings are
 * interned. */
uint32_t script_frames_add(struct profile *profile, const char *function, const char *file,
                           uint32_t line);

/* Removes the interpreter's frames from each stack that has a script's. What stays is the function
 * of the interpreter's C API through which an extension came to the leaf, if it has a name. */
void script_frames_fold(struct profile *profile);
