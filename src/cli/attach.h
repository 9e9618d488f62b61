/* How watch, dump and serve get at a running process. */
#pragma once

#include "cli/command.h"
#include "process/source.h"
#include "profile/profile.h"

extern const struct flag attach_flags[];

/* `target` is a pid or the path of a live profile. The process may be dead. */
struct error *attach_open(const char *target, struct source *source);

/* The same, but refuses a dead one. */
struct error *attach_open_running(const char *target, struct source *source);

/* Whether the process has a live profile now. After an exec, `source` becomes the new one. */
bool attach_follow(struct source *source);

/* Whether the process is gone. If not, it may yet publish another live profile. */
bool attach_has_ended(const struct source *source);

/* "process 12 has ended", or how it has otherwise stopped being followed. Interned. */
const char *attach_ending(const struct source *source);

/* The present profile, symbolized. After an error it is empty. */
struct error *attach_load(const struct source *source, struct profile *profile);

/* Writes a snapshot to `*path`, or if that is NULL, to a new file that it then names. */
struct error *attach_save(const struct source *source, const char **path);
