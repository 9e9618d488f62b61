#include "cli/children_flag.h"

int children_are_wanted = true;

const struct flag children_flags[] = {
    {"children", 0, NULL, "Take in the process's descendants, which is the default.",
     .toggle = &children_are_wanted},
    {0},
};
