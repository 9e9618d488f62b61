/* --no-children, for the commands that take a process with its descendants. */
#pragma once

#include "cli/command.h"

extern const struct flag children_flags[];
extern int children_are_wanted;
