/* Puts a series' files in place, for the shim and the tool alike. No file is ever overwritten, and
 * none appears until it is whole. A result of type int is 0 or an errno value. */
#pragma once

#include "common/series_name.h"

/* What the first lines of a snapshot say. */
struct series_head {
    uint64_t run, tree, started, number, live_bytes, peak_bytes;
    uint64_t elapsed, forked; /* microseconds */
    int pid, parent;
    bool is_at_exit, is_after_death;
};

/* Buffer sizes: enough for the whole head, and enough for every field but `peak_bytes`. */
enum { SERIES_HEAD_BYTES = 20 << 10, SERIES_IDENTITY_BYTES = 400 };

/* Reads the head through `buffer`, also of a file that heapsamp has gzipped. Returns false, with
 * the head zeroed, if the file is missing or is not a heapsamp snapshot. */
bool series_store_peek(const char *path, char *buffer, size_t size, struct series_head *head);

/* Has `fill` write the temporary file, and then renames that. Gives EEXIST if `path` is taken.
 * Where the guard of OS_CALL forbids renaming, it writes `path` itself. */
int series_store_write(const char *temporary, const char *path,
                       int (*fill)(int file, void *context), void *context);

/* Renames a file, unless the new name is taken. */
int series_store_move(const char *from, const char *to);

/* Makes a new folder PREFIX.old-TIME for an earlier run's files. `archive` holds PATH_MAX. */
bool series_store_make_archive(char *archive, const char *prefix, uint64_t unix_seconds);
