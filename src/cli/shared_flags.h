/* The flags that several commands have, and the settings that they fill in. */
#pragma once

#include "analysis/series/suppressions.h"
#include "cli/command.h"
#include "series/loader.h"

struct shared_settings {
    struct loader loader;
    struct suppressions suppressions;
    int64_t fail_above;      /* -1 for no limit. */
    const char *live_folder; /* NULL for the default. */
};

extern struct shared_settings shared;

extern const struct flag load_flags[];   /* For commands that read profiles. */
extern const struct flag blame_flags[];  /* For those that choose a frame to blame. */
extern const struct flag target_flags[]; /* For those that take a pid. */

/* These parse the values of --suppressions and --fail-above. */
struct error *add_suppressions(const char *path);
struct error *set_fail_above(const char *value);

/* Prints and frees a failure of --fail-above, and sets the exit status. NULL does nothing. */
void report_limit(struct error *failure, struct invocation *invocation);

void shared_settings_free(void);
