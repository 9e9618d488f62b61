/* Files that people take for profiles, but that heapsamp does not read. */
#pragma once

#include "util/cursor.h"

/* What the file is and what to do with it; NULL if it is of no kind that is known here. */
const char *foreign_advice(struct cursor head);
