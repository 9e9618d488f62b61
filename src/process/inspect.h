/* Looks at a program's file for what would keep a preloaded library out of it. */
#pragma once

/* Why the file at `path` cannot be profiled, as a sentence that says what to do; or NULL. */
const char *inspect_obstacle(const char *path);

/* The file that would run: `command` is looked for as execvp would, and a script stands for its
 * interpreter. NULL if there is none. */
const char *inspect_locate(const char *command);

/* Warns of the obstacle and returns it, as a sentence that says what to do; NULL if none is seen.
 * Also sets the variables that the program needs. */
const char *inspect_prepare(const char *command);
