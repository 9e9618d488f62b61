/* A verdict for every site of a run. docs/finding-a-leak.md says how they are reached. */
#pragma once

#include "analysis/leak/resident.h"
#include "analysis/leak/series.h"

/* Worst first. */
enum verdict {
    VERDICT_LEAK,
    VERDICT_UNSURE,
    VERDICT_PLATEAU,
    VERDICT_STEADY,
    VERDICT_TRANSIENT,
    VERDICT_COUNT
};
extern const char *const leaks_verdict_names[VERDICT_COUNT];

/* The sites of the series that are blamed on one line of code and behave alike. */
struct finding {
    enum verdict verdict;
    const uint32_t *sites; /* The one that matters most comes first: show its path. */
    size_t site_count;
    double live_bytes;                /* At `point`. */
    double growth_bytes;              /* What a leak has leaked; what others have grown by. */
    double rate, rate_low, rate_high; /* Bytes per unit of the series' clock; 95% interval. */
    double allocated_bytes, allocated_objects, peak_bytes;
    double short_lived_objects;     /* Freed within a millisecond. */
    size_t point;                   /* The last before the exit tore it down. */
    size_t first_point, last_point; /* The stretch that the rate is for. */
    bool by_ages; /* The rate comes from `last_point` alone, and `first_point` means nothing. */
    const char *evidence;    /* One sentence. */
    const char *suppression; /* The pattern that silences it, or NULL. */
};

struct leaks {
    VECTOR(struct finding) findings; /* Worst first. */
    size_t point;                    /* The last point before any teardown at exit. */
    size_t counts[VERDICT_COUNT];    /* These two leave out what is suppressed. */
    double leaked_bytes;
    const char *headline; /* One sentence on the whole run. */
    const char *memory;   /* What explains the process's RSS; NULL if that is unknown. */
    enum resident_cause memory_cause;
    const char *advice; /* What to set for a better answer; NULL if the data will do. */
    uint32_t *members;  /* Private. */
};

struct suppressions;

/* The series is finished and has a point. `suppressions` may be NULL. Sentences are interned. */
void leaks_analyze(const struct series *series, const struct suppressions *suppressions,
                   struct leaks *leaks);

/* Fills `live`, which has room for every point, with the sum of the finding's sites. */
void leaks_history(const struct series *series, const struct finding *finding, double *live);

/* The finding's growth for each hit of a progress point; NAN if that was not hit meanwhile. */
double leaks_per_progress(const struct series *series, const struct finding *finding, size_t name);

/* Whether the finding has grown by enough, or holds enough, to be worth a reader's time. */
bool leaks_is_notable(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding);

/* Orders two findings for qsort: worst first, and the suppressed last. */
int leaks_compare(const void *left, const void *right);

void leaks_free(struct leaks *leaks);
