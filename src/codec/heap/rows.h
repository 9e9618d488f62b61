/* What gperftools', jemalloc's and Go's texts share: counts, stacks of return addresses, sampling.
 */
#pragma once

#include "profile/profile.h"
#include "util/lines.h"
#include "util/map.h"

/* Set `profile` and zero the rest. */
struct rows {
    struct profile *profile;
    struct map location_of_address; /* Plus 1. Faster than profile_add_location alone. */
    VECTOR(uint32_t) stack;
};

/* Takes "1: 2 [3: 4]" into the four heap types. */
bool rows_take_counts(struct cursor *line, int64_t values[HEAP_PEAK_SPACE]);

/* Adds a frame to `stack`. */
void rows_push_return(struct rows *rows, uint64_t return_address);

/* Replaces `stack` with the addresses that fill the line. */
struct error *rows_read_stack(struct rows *rows, const struct lines *lines, struct cursor line);

/* Go lists a row's frames under it, as "#\t0x4a1b\tmain.grow+0x2b\t/src/main.go:12". Names the
 * location if `line`, which is what follows the "#", is such a frame. */
void rows_read_go_frame(struct rows *rows, struct cursor line);

/* The same for Java's "0x0000003 com.example.run (Source.java:3)", which follows all the rows. */
void rows_read_java_frame(struct rows *rows, struct cursor line);

/* Turns the counts of a sample, drawn once in `interval` bytes, into estimates with variances.
 * Go's pprof rounds them down. */
void rows_unsample(struct sample *sample, double interval, bool round_down);

/* The same for one count of objects and the bytes that follow it. */
void rows_unsample_pair(int64_t *values, double *variances, double interval, bool round_down);

/* Removes the allocation types if they are all 0 while something is live: they were not counted. */
void rows_drop_unused_types(struct profile *profile);

void rows_free(struct rows *rows);
