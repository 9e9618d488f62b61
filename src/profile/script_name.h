/* The names that V8 gives to compiled JavaScript, such as "JS:*parse /srv/app.js:12:5". */
#pragma once

#include "profile/profile.h"

/* If the frame has such a name, keeps it as the `symbol` and sets the function, file and line.
 * With `keep_tier` the function starts with its compiler's mark: ~, ^, + or *. */
void script_name_split(struct frame *frame, bool keep_tier);
