/* A verdict for every line of a run. docs/internals/verdicts.md says how they are reached. */
#pragma once

#include "analysis/account/account.h"
#include "analysis/leak/finding.h"
#include "analysis/leak/program_kind.h"
#include "analysis/series/suppressions.h"

struct leaks_options {
    const struct suppressions *suppressions; /* May be NULL. */
    bool only_lost;
};

struct leaks {
    VECTOR(struct finding) findings; /* Worst first. */
    size_t point;                    /* The last point before any teardown at exit. */
    enum program_kind program;
    bool only_lost;
    struct account account;
    double peak_bytes, last_live_bytes; /* The last snapshot's, corrected by what a scan counted. */

    /* These leave out what is suppressed. */
    size_t counts[VERDICT_COUNT];
    double leaked_bytes, growing_bytes;
    double urgent_bytes;   /* Of the leaks that are neither minor nor dropped at exit. */
    double doubtful_bytes; /* Certain growth, with too little evidence of whether it goes on. */
    bool needs_samples, needs_time; /* To settle an `unsure` finding that matters. */

    double probable_bytes; /* Probably lost. */
    double unplaced_bytes; /* Lost, in blocks that no sample stands for. */
    double sample_weight;  /* As timeline_sample_weight. */
    double smallest_seen;  /* The least growth that it could have called a leak; NAN if none. */
};

/* The series is finished, has a point, and must outlive the result. */
void leaks_analyze(const struct series *series, struct leaks_options options, struct leaks *leaks);

/* Whether the finding has grown by enough, or holds enough, to be worth a reader's time. */
bool leaks_is_notable(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding);

/* The leaks and the unseen growth for which the run comes before a larger one. */
double leaks_bytes_of_note(const struct leaks *leaks);

/* Whether the run has more to tell than that nothing leaks. */
bool leaks_has_news(const struct series *series, const struct leaks *leaks);

/* The indexes of several runs, for the caller to free. First is the one with the worst leak of
 * note, or else with the most memory. Then come those with news. */
size_t *leaks_order_runs(const struct series *series, const struct leaks *leaks, size_t count);

void leaks_free(struct leaks *leaks);
