/* A checked, private copy of a live profile (common/live_layout.h). The file may be changing, cut
 * or forged, so it is only ever read with pread, and nothing in it is trusted.
 *
 * Each site is as it was at one instant, and the totals are the sums of the sites. */
#pragma once

#include "common/live_layout.h"
#include "common/snapshot_writer.h"
#include "process/process.h"
#include "util/error.h"
#include "util/vector.h"

struct live_copy_module {
    struct record_module record;
    const char *path; /* Interned. */
};

struct live_copy_node {
    struct record_node record;
    uint32_t depth;
};

/* The item with id n is at index n - 1. */
struct live_copy {
    struct live_header *header; /* Without `recent`. */
    VECTOR(struct live_copy_module) modules;
    VECTOR(const char *) thread_names, script_texts;
    VECTOR(struct record_script_frame) script_frames;
    VECTOR(struct live_copy_node) nodes;
    VECTOR(struct record_site) sites;
    struct scan_result *scan; /* Or NULL. */
};

NAMED_VECTOR(live_copy_samples, struct live_sample);

/* Fills all but `recent`. */
struct error *live_read_header(int file, struct live_header *header);

/* A site that is caught half-written is read again while `writer` runs, and otherwise mended.
 * `writer` is NULL if the process is dead. After an error the copy is empty. */
struct error *live_copy_read(int file, const struct process *writer, struct live_copy *copy);
void live_copy_free(struct live_copy *copy);

/* Appends the samples from number `*next` on, and advances it. If some have been overwritten, the
 * rest are weighted to stand for them. Their site ids are not checked. */
void live_read_samples(int file, uint64_t *next, struct live_copy_samples *samples);

/* Snapshot text and a zero byte, for the caller to free. `memory_map` may be NULL. */
char *live_copy_snapshot(const struct live_copy *copy, const struct snapshot_moment *moment,
                         const char *memory_map, size_t *size);
