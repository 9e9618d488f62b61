/* Looks at a program's file for what would keep a preloaded library out of it. */
#pragma once

/* Why the file at `path` cannot be profiled, as a sentence that says what to do; or NULL. */
const char *preflight_why_unprofilable(const char *path);

/* The file that would run: `command` is looked for as execvp would, and a script stands for its
 * interpreter. NULL if there is none. */
const char *preflight_locate(const char *command);

/* If the program cannot be profiled, warns and returns why. */
const char *preflight_prepare(const char *command);
