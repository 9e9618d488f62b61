/* The facts that a verdict rests on: a set of sites' live bytes over the run, and their ages. */
#pragma once

#include "analysis/leak/growth.h"
#include "analysis/leak/timeline.h"

struct history {
    const struct timeline *timeline;
    double *live, *variance, *freed, *lost; /* At each point; `lost` as of its scan. */
    size_t end;                             /* The last point before the teardown. */
    double now, bytes, objects;             /* At `end`. */
    double resized_bytes; /* Of those, at sites whose blocks are larger than they used to be. */
    double top, mean;     /* Up to `end`. */
    double width, births[SNAPSHOT_BIRTH_BUCKETS]; /* At `end`; no width if unknown. */
    bool frees;

    /* Of the whole run. Short is under a millisecond, and long about a tenth of the run or more. */
    double allocated_bytes, allocated_objects, peak_bytes, short_lived_objects, long_lived_objects;
};

struct history history_of(const struct timeline *timeline, const uint32_t *sites, size_t count);
void history_free(struct history *history);

/* The share of the live bytes that were allocated before `time`. Needs a `width`. */
double history_share_before(const struct history *history, double time);

/* The age that nearly all of the live bytes are below; 0 without a `width`. */
double history_usual_age(const struct history *history);

/* Blocks that are reallocated ever larger are always young, and larger than they used to be. That
 * must hold of each site, since a line may also drop small blocks beside the large ones that it
 * keeps. */
bool history_is_resized(const struct history *history);

enum part { PART_ALL, PART_LOST, PART_HELD };

/* Fills `bytes` with that part of the live bytes, at the first `count` points. */
void history_part(const struct history *history, enum part part, size_t count, double *bytes);

/* By the snapshots, of which there are at least two up to `end`. */
struct growth history_trend(const struct history *history, enum part part);

/* By the ages of the live blocks. Needs a `width`. */
struct growth history_ages(const struct history *history, enum part part);
