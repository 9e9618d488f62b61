/* Looks at a program's file for what would keep a preloaded library out of it. */
#pragma once

#include <stdbool.h>

struct inspection {
    const char *obstacle;        /* A sentence, with what to do about it; NULL if none is seen. */
    bool uses_address_sanitizer; /* It refuses to start behind a preloaded library. */
};

/* `command` is looked for as execvp would. A script stands for its interpreter. */
struct inspection inspect_command(const char *command);

/* Warns of the obstacle and returns it, and sets the variables that the program needs. */
const char *inspect_prepare(const char *command);
