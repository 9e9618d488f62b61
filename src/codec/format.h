/* What each file format provides. A new one is a module in a subfolder and a row in codec.c. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"
#include "util/input.h"

struct write_options {
    size_t type; /* The one to write, or to show first in a format that holds several. */
};

struct codec {
    const char *name;

    /* Reading; both NULL if the format is only written. `detect` may see just the first
     * INPUT_HEAD_BYTES. `read` fills an empty profile, which the caller frees even after an
     * error; its errors name the input. */
    bool (*detect)(struct cursor head);
    struct error *(*read)(const struct input *input, struct profile *profile);

    /* Writing; NULL if the format is only read. The caller checks the stream for errors. */
    struct error *(*write)(const struct profile *profile, const struct write_options *options,
                           FILE *stream);
    const char *endings[4]; /* Of output files that ask for this format. */
    bool binary;
};
