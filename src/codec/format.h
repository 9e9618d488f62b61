/* What each file format provides. A new one is a module in a subfolder and a row in codec.c. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"
#include "util/input.h"

/* How sure `detect` is, which decides how far it looks past lines that are not the format's. */
enum detection {
    AT_START,  /* The format is binary, or any text might pass for it. */
    LIKELY,    /* Tried on later lines if no format fits the first. */
    SIGNATURE, /* Its first line is unmistakable, whatever comes before. */
};

struct codec {
    const char *name;

    /* Reading. `detect` may see just the first INPUT_HEAD_BYTES. `read` fills an empty profile,
     * which the caller frees even after an error; its errors name the input. */
    bool (*detect)(struct cursor head);
    struct error *(*read)(const struct input *input, struct profile *profile);

    /* Writing; NULL if the format is only read. `type` is the one to write, or to show first in a
     * format that holds several. The caller checks the stream for errors. */
    struct error *(*write)(const struct profile *profile, size_t type, FILE *stream);
    const char *endings[4]; /* Of output files that ask for this format. */
    bool binary;
    bool in_pieces; /* `read` calls input_next_piece. */
    enum detection detection;
};
