/* What `convert` and `diff` share when they write a profile. */
#pragma once

#include "cli/command.h"
#include "codec/codec.h"

extern const struct flag write_flags[];

/* Whether --only was given. */
bool write_is_one_way(void);

/* As codec_choose_writer. Call it before loading, since the format decides the default filters. */
struct error *write_choose_format(const char *name, const char *path, const struct codec **codec);

/* Writes the type called `type_name`, or the default for NULL, as the flags ask. */
struct error *write_profile(const struct codec *codec, struct profile *profile,
                            const char *type_name, const char *path);
