/* The results of causal experiments. A zeroed one is empty. Strings are interned, and times are
 * nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/keyset.h"

struct coz_line {
    const char *file;
    uint32_t number; /* 0 if unknown. */
};

/* Numbers distinct lines from 0, in order of arrival. */
static inline uint32_t coz_line_number(struct keyset *lines, struct coz_line line)
{
    uint64_t key[] = {(uintptr_t)line.file, line.number};
    return keyset_add(lines, key, sizeof(key));
}

/* What one progress point counted during one experiment. */
struct coz_reading {
    const char *point;
    bool is_latency;
    double visits;    /* Of a latency point, its departures. */
    double arrivals;  /* This and the next are a latency point's. */
    double in_flight; /* Negative if the file's figure cannot be true. */
};

struct coz_experiment {
    struct coz_line line;
    double speedup;  /* 1 makes the line cost nothing. */
    double duration; /* In virtual time: without `delay`. */
    double selected_samples;
    size_t first_reading, reading_count;

    /* Coz records none of these. */
    double delay, paused; /* What each thread owed; and the pauses of all of them together. */
    /* The share of runnable time spent waiting for a core; negative if unknown. */
    double core_wait;
};

struct coz_samples {
    struct coz_line line;
    double count;
};

struct coz_profile {
    const char *source, *command; /* The file's name, and the program; either may be NULL. */
    bool is_of_allocations;       /* A line stands for the allocator's time on its blocks. */
    double runtime;
    VECTOR(struct coz_experiment) experiments;
    VECTOR(struct coz_reading) readings;
    VECTOR(struct coz_samples) samples; /* A line may come more than once. */
};

static inline void coz_profile_free(struct coz_profile *profile)
{
    vector_free(&profile->experiments);
    vector_free(&profile->readings);
    vector_free(&profile->samples);
}
