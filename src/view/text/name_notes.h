/* Says why frames that the user was shown lack a name or a line, and what to do about it. The views
 * note what they show, and the command prints the warnings as it ends. */
#pragma once

#include "profile/profile.h"

#define NAME_NOTES_NO_BLAME SIZE_MAX

/* Notes the gaps in a row's blamed frame, and in its callers outside libraries. The frames are leaf
 * first. With NAME_NOTES_NO_BLAME, the innermost frame outside libraries counts as blamed. */
void name_notes_add(const struct frame *frames, size_t count, size_t blamed);

/* For a profile that is passed on whole. */
void name_notes_add_profile(const struct profile *profile);

/* Warns of what was noted, and forgets it. `package_of` names the system package that installed a
 * file, or gives NULL. */
void name_notes_print(const char *(*package_of)(const char *path));

/* The notes so far, one by one and then NULL. They name no packages. */
const char *name_notes_text(size_t index);
