/* A checked, private copy of a live profile (common/live_layout.h). The file may be changing, cut
 * or forged, so it is only ever read with pread, and nothing in it is trusted.
 *
 * Each site is as it was at one instant, and the totals are the sums of the sites. */
#pragma once

#include "common/live_layout.h"
#include "common/snapshot_writer.h"
#include "process/process.h"
#include "util/error.h"

struct image_module {
    struct record_module record;
    const char *path; /* Interned. */
};

struct image_node {
    struct record_node record;
    uint32_t depth;
};

/* The item with id n is at index n - 1. */
struct image {
    struct live_header *header; /* Without `recent`. */
    VECTOR(struct image_module) modules;
    VECTOR(const char *) thread_names;
    VECTOR(struct image_node) nodes;
    VECTOR(struct record_site) sites;
};

struct image_samples {
    struct live_sample *items; /* A vector. */
    size_t count, capacity;
};

/* Fills all but `recent`. */
struct error *image_read_header(int file, struct live_header *header);

/* A site that is caught half-written is read again while `writer` runs, and otherwise mended.
 * `writer` is NULL if the process is dead. After an error the image is empty. */
struct error *image_read(int file, const struct process *writer, struct image *image);
void image_free(struct image *image);

/* Appends the samples from number `*next` on, and advances it. If some have been overwritten, the
 * rest are weighted to stand for them. Their site ids are not checked. */
void image_read_samples(int file, uint64_t *next, struct image_samples *samples);

/* Snapshot text and a zero byte, for the caller to free. `memory_map` may be NULL. */
char *image_snapshot(const struct image *image, const struct snapshot_moment *moment,
                     const char *memory_map, size_t *size);
