/* LeakSanitizer's suppression files: lines of `leak:pattern`. A zeroed set is empty. */
#pragma once

#include "profile/paths.h"
#include "util/input.h"

struct suppression {
    const char *written, *whole; /* As in the file, and as a pattern for the whole text. */
    const char *except;          /* A function whose stacks it leaves alone, or NULL. */
    const char *source;          /* Of a pattern that the user did not give: whose it is. */
};

struct suppressions {
    VECTOR(struct suppression) list;
};

struct error *suppressions_read(struct suppressions *suppressions, const struct input *input);

/* Adds the patterns that a module has built in. Lines of other kinds are skipped. */
void suppressions_add_module(struct suppressions *suppressions, const struct module *module);

/* Adds those for libraries whose pointers no scan can follow. */
void suppressions_add_known(struct suppressions *suppressions);

/* For each path, the first suppression that matches the function, file or module of one of its
 * frames, or NULL. The caller frees the array. */
const struct suppression **suppressions_match(const struct suppressions *suppressions,
                                              const struct paths *paths);

void suppressions_free(struct suppressions *suppressions);
