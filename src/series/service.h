/* A process and its profiled descendants, as watch, dump and serve read them. */
#pragma once

#include "process/family.h"
#include "process/live_process.h"
#include "series/loader.h"
#include "util/vector.h"

struct service {
    /* The process that was named comes first. If that is not profiled, as a shell or a supervisor
     * may not be, its oldest profiled descendant stands in. Never empty while it is open. */
    VECTOR(struct source) sources;

    /* Private. */
    struct family family; /* Empty without descendants. */
    const char *folder;
    bool has_stand_in;
    struct profile departed; /* What ended descendants allocated, so that no total ever falls. */
};

struct service_options {
    const char *folder; /* As for live_process_open. */
    bool with_children;
    bool may_be_dead;
};

/* `target` is as for live_process_open. After an error there is nothing to close. */
struct error *service_open(const char *target, struct service_options options,
                           struct service *service);
void service_close(struct service *service);

/* live_process_follow for the first source. When a stand-in ends, the next takes its place. */
bool service_follow(struct service *service, struct loader *loader);

NAMED_VECTOR(service_profiles, struct profile);

/* Takes in new descendants, lets go of ended ones, and reads the profile of each source. If any
 * has ended, one more profile holds what those allocated. Errors leave nothing to free. */
struct error *service_read(struct service *service, struct loader *loader,
                           struct service_profiles *profiles);

/* Makes one profile of them, and frees the rest. One alone stays a snapshot. */
struct error *service_sum(struct service_profiles *profiles, struct profile *sum);

/* Both of the above. */
struct error *service_read_sum(struct service *service, struct loader *loader, struct profile *sum);

/* Saves the first source as live_process_save does, and each other beside it, with _PID before the
 * ending. `saved` is told of every file. */
struct error *service_save(const struct service *service, const char *path,
                           void (*saved)(const struct source *source, const char *path));
