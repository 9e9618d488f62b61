/* Other heap profilers start their stacks inside the allocator. */
#pragma once

#include "profile/profile.h"

/* If the profile has `allocator_frames`, makes each stack start at the allocator's caller.
 * The allocator is known by its library, or, once the profile is symbolized, by its functions'
 * names where it is linked in. */
void allocator_frames_drop(struct profile *profile);
