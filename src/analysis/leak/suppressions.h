/* LeakSanitizer's suppression files: lines of `leak:pattern`. A zeroed set is empty. */
#pragma once

#include "profile/profile.h"
#include "util/input.h"

struct suppression {
    const char *written, *whole; /* As in the file, and as a pattern for the whole text. */
};

struct suppressions {
    VECTOR(struct suppression) list;
};

struct error *suppressions_read(struct suppressions *suppressions, const struct input *input);

/* The first pattern that the frame's function, file or module matches, or NULL. */
const char *suppressions_match(const struct suppressions *suppressions, const struct frame *frame);

void suppressions_free(struct suppressions *suppressions);
