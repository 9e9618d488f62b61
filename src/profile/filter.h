/* Removes frames and samples from a symbolized profile. */
#pragma once

#include <regex.h>

#include "profile/profile.h"

enum filter_action { FILTER_FOCUS, FILTER_IGNORE, FILTER_HIDE };

/* What a switch is until the user sets it to 1 (keep) or 0 (remove). It then means no change,
 * except that perf's and DTrace's text gets cpuprofilify's defaults on its way to a .cpuprofile. */
enum { FILTER_UNSET = -1 };

struct filter_pattern {
    enum filter_action action;
    enum { PART_FUNCTION, PART_FILE, PART_MODULE } part;
    regex_t *expression;
    const char *text; /* As it was given. */
};

struct filter {
    int unresolved, system_internals, v8_internals, v8_collector, tiers, short_stacks;
    int python_internals; /* Removed unless it is 1. */
    VECTOR(struct filter_pattern) patterns;
    bool for_cpuprofile;
};

#define FILTER_DEFAULTS                                                                            \
    {                                                                                              \
        FILTER_UNSET, FILTER_UNSET, FILTER_UNSET, FILTER_UNSET, FILTER_UNSET,                      \
            .short_stacks = FILTER_UNSET                                                           \
    }

/* `text` is an extended regular expression for functions, or after "file:" or "module:" for those.
 */
struct error *filter_add_pattern(struct filter *filter, enum filter_action action,
                                 const char *text);

/* Returns how many samples were removed for having fewer than two frames. */
size_t filter_apply(const struct filter *filter, struct profile *profile);

void filter_free(struct filter *filter);
