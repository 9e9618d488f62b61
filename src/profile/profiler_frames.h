/* The shim's own frames in a profile of time. */
#pragma once

#include "profile/profile.h"

/* Gives them all one name, so that no view shows the shim's work as calls of the program's. */
void profiler_frames_label(struct profile *profile);

bool profiler_frames_contain(const struct frame *frame);
