/* What each call path of a running process holds, and how fast that changes over a moving window.
 * A zeroed activity is empty. */
#pragma once

#include "profile/paths.h"
#include "util/map.h"

enum activity_measure { ACTIVITY_LIVE, ACTIVITY_GROWTH, ACTIVITY_RATE, ACTIVITY_MEASURES };

struct activity_row {
    uint32_t path;
    double values[ACTIVITY_MEASURES]; /* Bytes, and bytes a second: net, and allocated. */
    double live_objects;
};

struct activity_site {
    uint32_t path;
    const char *thread;
};

struct activity_bytes {
    int64_t live, allocated;
};

struct activity_moment {
    double elapsed;
    VECTOR(struct activity_bytes) paths;
};

struct activity {
    struct paths paths;
    VECTOR(struct activity_row) rows;
    struct activity_row total;
    double elapsed, span; /* The rates are over the last `span` seconds. */

    /* Private. */
    VECTOR(struct activity_site) sites;
    struct map place_of_site; /* By id; an index plus 1. */
    VECTOR(struct activity_moment) history;
};

/* Takes the latest snapshot of each process, symbolized, and adds them up. The first has the clock.
 * The first update's rates are since the run began. */
void activity_update(struct activity *activity, const struct profile *profiles,
                     size_t profile_count, double window);

/* Largest first. */
void activity_sort(struct activity *activity, enum activity_measure measure);

/* The path and thread name of a site in the latest snapshot of that index, or NULL. */
const struct activity_site *activity_site(const struct activity *activity, size_t process,
                                          uint64_t id);

void activity_free(struct activity *activity);
