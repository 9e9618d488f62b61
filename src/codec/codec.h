/* The table of file formats. A new format is one file and one row in codec.c. */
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

/* Detect the format by content and fill `profile`, without symbolizing it. After an error, which
 * names the input, the profile is empty. The path "-" is stdin. */
struct error *codec_read(const struct input *input, struct profile *profile);
struct error *codec_read_file(const char *path, struct profile *profile);

/* Finds the writer called `name`, or if that is NULL the one that the ending of `path` asks for. */
struct error *codec_choose_writer(const char *name, const char *path, const struct codec **codec);

/* Writes the file whole or not at all. The path "-" is stdout. */
struct error *codec_write_file(const struct codec *codec, const struct profile *profile,
                               const struct write_options *options, const char *path);
