/* HEAP_PROFILE_COMPRESS and HEAP_PROFILE_DISK_LIMIT, for the snapshots that the tool writes. */
#pragma once

#include "process/source.h"
#include "profile/snapshot.h"

/* The user has asked for no number of snapshots, so a series of large ones may be shorter. */
void series_room_allow_fewer(void);
size_t series_room_for_large(size_t most_kept);

/* Gzips the snapshot if the variable says so. */
void series_room_compress(struct source_snapshot *snapshot);

/* The tree of all the processes that this tool attaches to, so that one limit covers them. */
uint64_t series_room_attached_tree(void);

/* For a snapshot that has just been put at `path`. `prefix` has no _PID. */
void series_room_make(const char *prefix, const char *path);

/* Sets `thinned` in the snapshot that was read from `path`. */
void series_room_note_thinning(const char *path, struct snapshot *snapshot);
