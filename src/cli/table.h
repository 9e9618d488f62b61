/* What `top` and `diff` share: their flags, and printing a ranking as those ask. */
#pragma once

#include "cli/command.h"
#include "profile/profile.h"

extern const struct flag table_flags[];

/* The value of --type, or NULL. */
const char *table_type(void);

bool table_is_grouped(void);

/* These two check --fail-above and set the status, and the second also prints the ranking.
 * `before` is NULL for `top`. The path "-" is stdout. */
struct error *table_check_limit(const struct profile *before, const struct profile *after,
                                struct invocation *invocation);
struct error *table_print(const struct profile *before, const struct profile *after,
                          const char *path, struct invocation *invocation);
