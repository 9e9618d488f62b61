/* How watch, dump and serve get at a running process. */
#pragma once

#include "process/source.h"

/* `target` is a pid or the path of a live profile. The process may be dead. `folder` is as for
 * find_folder. */
struct error *live_process_open(const char *target, const char *folder, struct source *source);

/* The same, but refuses a dead one. */
struct error *live_process_open_running(const char *target, const char *folder,
                                        struct source *source);

/* Whether the process has a live profile now. After an exec, `source` becomes the new one. */
bool live_process_follow(struct source *source, const char *folder);

/* Whether the process is gone. If not, it may yet publish another live profile. */
bool live_process_has_ended(const struct source *source);

/* "process 12 has ended", or how it has otherwise stopped being followed. Interned. */
const char *live_process_ending(const struct source *source);

/* Writes a snapshot to `*path`, or if that is NULL, to a new file that it then names. */
struct error *live_process_save(const struct source *source, const char **path);
