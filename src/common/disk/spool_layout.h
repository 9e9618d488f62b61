/* The spool, PREFIX.spool: where processes put their snapshots once they can no longer open files
 * in the prefix's folder, because they have changed their user or their root.
 *
 * A process maps the file just before that change. So it keeps no descriptor, and gains access to
 * nothing but this one file. With no descriptor the file cannot be lengthened, so it starts as one
 * long hole. After the header come the snapshots' texts, wherever there was room.
 *
 * An unprivileged process can write all of it, so no user of the table trusts it. */
#pragma once

#include <stdint.h>

#define SPOOL_ENDING ".spool"
#define SPOOL_MAGIC 0x316c6f6f70737368UL

enum { SPOOL_ENTRIES = 1360, SPOOL_HEADER_BYTES = 64 << 10, SPOOL_MOST_BYTES = 128 << 20 };
enum { SPOOL_PARTS_OF_LIMIT = 4 }; /* It takes at most one part of the disk limit. */

struct spool_entry {
    uint64_t size; /* written last; 0 if the entry is free */
    uint64_t offset, run, number;
    uint64_t time; /* Unix nanoseconds */
    int32_t pid;   /* of PREFIX_PID, or 0 for the prefix itself */
    uint32_t has_ended;
};

struct spool_header {
    uint64_t magic;
    uint32_t writers;  /* a lock: the processes that are adding a snapshot, or trying to */
    uint32_t given_up; /* snapshots that had to make room */
    struct spool_entry entries[SPOOL_ENTRIES];
};

_Static_assert(sizeof(struct spool_header) <= SPOOL_HEADER_BYTES, "the texts follow the header");
