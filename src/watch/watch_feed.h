/* The two things that `watch` can follow: a process, and stack samples on stdin. */
#pragma once

#include "series/loader.h"
#include "watch/watch_text.h"

struct watch_settings {
    double interval, window; /* Seconds. */
    struct loader *loader;
    const char *live_folder; /* May be NULL. */
    bool replays, with_children;
    bool is_on_screen; /* Then updates that nobody would have time to see are skipped. */
};

/* What the caller should do after a step. */
struct watch_next {
    bool is_updated;  /* Show the state. */
    bool wants_input; /* The next step is due early if stdin becomes readable. */
    double wait;      /* Seconds until the next step. */
};

/* Times are seconds on the monotonic clock. A feed has ended once the state has an `ending`. */
struct watch_feed {
    struct error *(*open)(const char *target, const struct watch_settings *settings,
                          struct watch_state *state);
    struct error *(*step)(double now, struct watch_state *state, struct watch_next *next);
    /* May be NULL. */
    struct error *(*save)(void (*saved)(const struct source *source, const char *path));
    void (*close)(void);
};

extern const struct watch_feed watch_process_feed, watch_trace_feed;
