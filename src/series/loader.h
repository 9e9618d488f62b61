/* How every command gets a profile: read, symbolized through one cache, and filtered. After an
 * error the profile is empty. */
#pragma once

#include "analysis/series/series.h"
#include "process/source.h"
#include "profile/filter.h"
#include "profile/known_stacks.h"
#include "symbol/jit_map.h"

/* Start from LOADER_DEFAULTS, and change the settings before the first load. */
struct loader {
    struct text_list binary_folders;
    struct jit_map jit_map;
    struct filter filter;
    struct blame_rules blame_rules;
    bool skips_libc;    /* See symbolizer_skip_libc. */
    bool keeps_tallies; /* In each series; see analysis/series/series.h. */

    /* Private. */
    struct symbolizer *symbolizer;
    bool has_warned_of_filter;
    VECTOR(struct loaded_parent {
        const char *stem;
        struct series *series; /* Of its last snapshot; empty if there is none. */
    })
    parents;
};

#define LOADER_DEFAULTS                                                                            \
    {                                                                                              \
        .filter = FILTER_DEFAULTS                                                                  \
    }

/* The path "-" is stdin. */
struct error *loader_read_file(struct loader *loader, const char *path, struct profile *profile);

/* The same, but skips the stacks that `known` has from earlier snapshots. It may be NULL. */
struct error *loader_read_in_series(struct loader *loader, const char *path,
                                    struct known_stacks *known, struct profile *profile);

/* Symbolizes and filters a profile that the caller has made. */
void loader_prepare(struct loader *loader, struct profile *profile);

/* The present profile of a running or killed process. */
struct error *loader_read_process(struct loader *loader, const struct source *source,
                                  struct profile *profile);

/* Warns on stderr of what the shim could not record. Counts are cumulative, so in a series call it
 * for the last snapshot only. */
void loader_warn_of_drops(const struct profile *profile);

void loader_free(struct loader *loader);
