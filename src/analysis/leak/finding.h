/* One row of `leaks`: the sites that are blamed on one line, their verdict, and the facts behind
 * it. */
#pragma once

#include "analysis/leak/growth.h"
#include "analysis/leak/series.h"

/* Worst first. */
enum verdict {
    VERDICT_LEAK,
    VERDICT_GROWING, /* What would be a held leak in a service, but is in a job. */
    VERDICT_UNSURE,
    VERDICT_PLATEAU,
    VERDICT_STEADY,
    VERDICT_TRANSIENT,
    VERDICT_COUNT
};

/* What the verdict rests on. */
enum basis {
    BASIS_LOST,           /* A scan found it unreachable. */
    BASIS_PROBABLY_LOST,  /* Likewise, but a running thread's registers may hold it. */
    BASIS_UNJOINED,       /* Threads ended, and nothing joined them. */
    BASIS_TREND,          /* The shape of its live bytes over the snapshots. */
    BASIS_AGES,           /* The shape of its live bytes by time of allocation. */
    BASIS_ONLY_RECENT,    /* It may grow, but all its blocks are young. */
    BASIS_RESIZED,        /* One snapshot shows that it was reallocated larger. */
    BASIS_UNSEEN_END,     /* It grew, but the snapshots stop early. */
    BASIS_FREED_AT_EXIT,  /* Only the peak shows it, just before the exit. */
    BASIS_NO_AGES,        /* One profile, of another profiler's. */
    BASIS_DROPS,          /* It seemed to stop, but samples were being dropped. */
    BASIS_REPLACES_OLDER, /* It grew in an attached profile, but the process did not. */
    BASIS_WAVE,           /* It grew, but has fallen before and holds no old blocks. */
    BASIS_DOUBLING,       /* It has paused, but its next reallocation may just be due. */
    BASIS_SLIGHT,         /* Installed code grew by a tiny share of the heap. */
    BASIS_SHORTENED,      /* Its stack was shortened, and the whole ones shrank as it grew. */
    BASIS_SPIKE,          /* It held much at the peak, between two snapshots. */
    BASIS_SHORT_LIVED,
    BASIS_NOT_KEPT,
    BASIS_START_UP,
    BASIS_TURNOVER,
    BASIS_NOT_LOST, /* The rest of a line that also has a lost finding. */
};

enum reachability { REACH_UNKNOWN, REACH_LOST, REACH_HELD };

struct finding {
    enum verdict verdict;
    enum basis basis;
    struct growth growth;           /* In the series' clock. `bytes` is what a leak has leaked. */
    const char *suppression;        /* The pattern that silences it, or NULL. */
    const char *suppression_source; /* NULL if the user gave it. */

    VECTOR(uint32_t) sites; /* The one to show comes first, and the members' come last. */
    size_t path_count;      /* Without the members'. */
    VECTOR(struct member {
        uint32_t site;
        double bytes;
    })
    members; /* Other lines, largest first. */

    size_t point;                    /* The last before the exit tore it down. */
    size_t last_point;               /* The last that `growth` covers. */
    double live_bytes, live_objects; /* At `point`. */
    double top_bytes;                /* The most in any snapshot. */
    double usual_age;                /* Of its live blocks; 0 if unknown. */
    double allocated_bytes, allocated_objects, short_lived_objects, peak_bytes;
    bool frees, is_resized, is_torn_down;
    bool is_coarse; /* More samples, rather than more time, would tell more. */

    enum reachability reach;
    double lost_bytes, lost_objects;
    double probable_bytes;       /* Of a finding that is probably lost. */
    bool hides_pointers;         /* So no scan can judge it. */
    double pooled_bytes;         /* Of a lost finding's members, but still held by a library. */
    bool is_dropped_at_exit;     /* Most of what is lost was held until the program began to end. */
    bool is_minor;               /* Installed code lost a little, and did not go on losing. */
    const struct holder *holder; /* Points into the series; may be NULL. */
    double resident_share;       /* Of the live bytes; NAN if unknown. */
    double pinned_bytes;
};

extern const char *const finding_verdict_names[VERDICT_COUNT];

/* Fills `live`, which has room for every point, with the sum of the finding's sites. */
void finding_history(const struct series *series, const struct finding *finding, double *live);

/* Its growth for each hit of a progress point; NAN if that was not hit meanwhile. */
double finding_per_progress(const struct series *series, const struct finding *finding,
                            size_t name);

/* The bytes by which it is ranked among those of its verdict. */
double finding_importance(const struct finding *finding);

/* A leak that is neither minor nor dropped at exit. */
bool finding_is_urgent(const struct finding *finding);

/* For qsort: worst first, and the suppressed last. */
int finding_compare(const void *left, const void *right);

void finding_free(struct finding *finding);
