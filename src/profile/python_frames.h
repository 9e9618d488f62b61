/* Python's frames in a profile, and the native frames of the interpreter that runs them. */
#pragma once

#include "profile/profile.h"

/* Returns the index of the frame's location. The strings are interned. */
uint32_t python_frames_add(struct profile *profile, const char *function, const char *file,
                           uint32_t line);

/* By its name, as "python3.12" or "libpython3.12.so.1.0". `module` is a path, or NULL. */
bool python_frames_is_interpreter(const char *module);

/* Removes the interpreter's frames from each stack that has Python frames. What stays is the
 * function of Python's C API through which an extension came to the leaf, if it has a name. */
void python_frames_fold(struct profile *profile);
