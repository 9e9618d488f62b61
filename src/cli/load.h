/* How every command gets a profile: read, symbolized through one shared cache, and filtered as the
 * flags below ask. After an error the profile is empty. */
#pragma once

#include "analysis/blame/blame.h"
#include "analysis/leak/suppressions.h"
#include "cli/command.h"
#include "profile/profile.h"
#include "util/input.h"

extern const struct flag load_flags[];

/* The path "-" is stdin. */
struct error *load_file(const char *path, struct profile *profile);
struct error *load_input(const struct input *input, struct profile *profile);

/* Symbolizes and filters a profile that was read or built some other way. */
struct error *load_prepare(struct profile *profile);

/* Warns on stderr of what the shim could not record. Counts are cumulative, so in a series call it
 * for the last snapshot only. */
void load_warn_of_drops(const struct profile *profile);

/* For commands that name rows. */
extern const struct flag load_blame_flags[];
extern struct blame_rules load_blame_rules;
struct blame *load_blame(const struct profile *profile);

/* For commands that give verdicts. */
extern struct suppressions load_suppressions;
struct error *load_add_suppressions(const char *path);

/* Releases the cache. */
void load_finish(void);
