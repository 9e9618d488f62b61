/* Reads the "#" lines that make a heap profile a heapsamp snapshot
 * (docs/internals/snapshot-format.md). */
#pragma once

#include "codec/heap/site_records.h"
#include "profile/profile.h"
#include "util/lines.h"

/* Set the first two fields and zero the rest. */
struct heap_records {
    const struct lines *lines;
    struct profile *profile;
    bool ended;
    struct site_records sites;
};

/* Reads what follows a "#". Until the `heapsamp` record is seen, such lines are comments. */
struct error *heap_records_read(struct heap_records *records, struct cursor line);

/* Completes a snapshot's samples once every line is read. */
struct error *heap_records_finish(struct heap_records *records);

void heap_records_free(struct heap_records *records);
