/* Reads and writes profiles, through the table of all formats. */
#pragma once

#include "codec/format.h"

/* Detect the format by content and fill `profile`, without symbolizing it. After an error, which
 * names the input, the profile is empty. The path "-" is stdin. A file that needs memory out of all
 * proportion to its size ends the tool, as running out of memory does. */
struct error *codec_read(const struct input *input, struct profile *profile);
struct error *codec_read_file(const char *path, struct profile *profile);

/* The same, but skips the stacks that `known` has from earlier snapshots. It may be NULL. */
struct error *codec_read_in_series(const char *path, struct known_stacks *known,
                                   struct profile *profile);

/* Finds the writer called `name`, or if that is NULL the one that the ending of `path` asks for. */
struct error *codec_choose_writer(const char *name, const char *path, const struct codec **codec);

/* The writer that the ending of `path` asks for, or NULL. */
const struct codec *codec_of_ending(const char *path);

/* Writes the file whole or not at all. The path "-" is stdout. */
struct error *codec_write_file(const struct codec *codec, const struct profile *profile,
                               size_t type, const char *path);

/* The same for the profile's default type, in the format of the path's ending, or else pprof's. */
struct error *codec_save(const struct profile *profile, const char *path);
