/* The flags that several commands have, and the settings that they fill in. */
#pragma once

#include "analysis/series/suppressions.h"
#include "cli/command.h"
#include "series/loader.h"

struct shared_settings {
    struct loader loader;
    struct suppressions suppressions;
    const char *live_folder; /* NULL for the default. */
    int with_children;
};

extern struct shared_settings shared;

extern const struct flag load_flags[];     /* For commands that read profiles. */
extern const struct flag blame_flags[];    /* For those that choose a frame to blame. */
extern const struct flag target_flags[];   /* For those that read a live profile. */
extern const struct flag children_flags[]; /* For those that take a pid. */

/* Parses the value of --suppressions. */
struct error *add_suppressions(const char *path);

void shared_settings_free(void);
