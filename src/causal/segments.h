/* Estimates how long one thread has spent in the selected line.
 *
 * A segment is what a thread runs between two calls that synchronise. Samples come once a tick,
 * and to count a whole tick for each would put rare, long delays into a program that may
 * synchronise every few microseconds: they would use up slack that the real speed-up leaves. So a
 * short segment counts its own length, times the line's share of the latest samples in segments
 * between the same two calls. A long one counts its samples, and that share only for the rest.
 *
 * Times are nanoseconds on the thread's CPU clock. */
#pragma once

#include "common/causal_region.h"

enum { SEGMENT_KIND_BITS = 7, SEGMENT_HISTORY = 64, SEGMENT_LATEST = 8 };

struct segment_kind {
    uint64_t key;
    causal_line lines[SEGMENT_HISTORY]; /* A ring. */
    causal_line counted_line;           /* If not 0, it is among `lines` `hits` times. */
    uint8_t hits, count, next;
};

/* Set `tick` and zero the rest, then call segments_begin. */
struct segments {
    uint64_t tick;
    uintptr_t first_call;
    uint64_t start, last_sample;
    uint64_t covered; /* The time that its samples stand for. */
    uint64_t samples, samples_counted;
    struct {
        causal_line line;
        uint64_t weight;
    } latest[SEGMENT_LATEST];
    struct segment_kind kinds[1 << SEGMENT_KIND_BITS];
};

/* `call` is any number that tells the calls in the program apart. */
void segments_begin(struct segments *segments, uintptr_t call, uint64_t now);

/* These two return the time in `selected` that they have not yet reported. At the end of a segment
 * that can be negative, if the samples stood for too much. */
int64_t segments_sample(struct segments *segments, causal_line line, causal_line selected,
                        uint64_t now);
int64_t segments_end(struct segments *segments, uintptr_t call, causal_line selected, uint64_t now);

/* Leaves out time that was not the program's. */
void segments_skip(struct segments *segments, uint64_t time);
