/* One row of `leaks`: the sites that are blamed on one line, their verdict, and the facts behind
 * it. */
#pragma once

#include "analysis/leak/history.h"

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

/* What the verdict rests on. The order groups them by the verdict that they lead to. */
enum basis {
    /* Leaks. */
    BASIS_LOST,     /* A scan found it unreachable. */
    BASIS_UNJOINED, /* Threads ended, and nothing joined them. */
    /* The shape decides. */
    BASIS_TREND, /* That of its live bytes over the snapshots. */
    BASIS_AGES,  /* That of its live bytes by time of allocation. */
    /* Unsure, and a gate counts it. It grew, but: */
    BASIS_WAVE,        /* it has fallen before and holds no old blocks */
    BASIS_GARBAGE,     /* a collector need not have run yet */
    BASIS_FILLS_ARRAY, /* an array of fixed size holds it */
    BASIS_DOUBLING,    /* it has paused, and its next reallocation may just be due */
    BASIS_SLIGHT,      /* it is installed code, and a tiny share of the heap */
    BASIS_REUSED,      /* it is a script, whose other lines shrank as much */
    BASIS_SHORTENED,   /* its stack was shortened, and the whole ones shrank */
    /* Unsure. */
    BASIS_PROBABLY_LOST,  /* No memory points to it, but a running thread's registers may. */
    BASIS_REPLACES_OLDER, /* It grew in an attached profile, but the process did not. */
    BASIS_ONLY_RECENT,    /* It may grow, but all its blocks are young. */
    BASIS_UNSEEN_END,     /* It grew, but the snapshots stop early. */
    BASIS_FREED_AT_EXIT,  /* Only the peak shows it, just before the exit. */
    BASIS_NO_AGES,        /* One profile, of another profiler's. */
    BASIS_DROPS,          /* It seemed to stop, but samples were being dropped. */
    /* Steady. */
    BASIS_START_UP,
    BASIS_TURNOVER,
    /* Transient. */
    BASIS_SPIKE, /* It held much at the peak, between two snapshots. */
    BASIS_SHORT_LIVED,
    BASIS_NOT_KEPT,
    BASIS_EMPTIES,
};

enum reachability { REACH_UNKNOWN, REACH_LOST, REACH_HELD };

struct finding {
    enum verdict verdict;
    enum basis basis;
    enum basis observed;            /* What the line's own history shows, before the decision. */
    struct growth growth;           /* In the series' clock. `bytes` is what a leak has leaked. */
    const char *suppression;        /* The pattern that silences it, or NULL. */
    const char *suppression_source; /* NULL if the user gave it. */

    VECTOR(uint32_t) sites; /* The one to show comes first, and the members' come last. */
    enum part part;         /* Of their bytes. */
    size_t path_count;      /* Without the members'. */
    VECTOR(struct member {
        uint32_t site;
        double bytes;
    })
    members;            /* Other lines, largest first. */
    size_t task_makers; /* If it is pending tasks' memory that any of several findings may cause. */

    size_t point;                    /* The last before the exit tore it down. */
    double live_bytes, live_objects; /* At `point`. */
    double top_bytes;                /* The most in any snapshot. */
    double usual_age;                /* Of its live blocks; 0 if unknown. */
    double allocated_bytes, allocated_objects, short_lived_objects, peak_bytes;
    double peak_error; /* What a scan's count has added to the samples' `peak_bytes`. */
    bool frees, is_resized, is_torn_down;
    bool is_coarse; /* More samples, rather than more time, would tell more. */

    enum reachability reach;
    bool is_counted; /* Its live bytes are those that the scan found held. */
    double lost_bytes, lost_objects;
    double probable_bytes;       /* Of a finding that is probably lost. */
    bool hides_pointers;         /* So no scan can judge it. */
    double pooled_bytes;         /* Of a lost finding's members, but still held by a library. */
    bool is_dropped_at_exit;     /* Most of what is lost was held until the program began to end. */
    bool is_minor;               /* Installed code lost a little, and did not go on losing. */
    const struct holder *holder; /* Points into the series; may be NULL. */
    int64_t depth;               /* As in struct reach. */
    double resident_share;       /* Of the live bytes; NAN if unknown. */
    double pinned_bytes;
};

extern const char *const finding_verdict_names[VERDICT_COUNT];

/* Fills `live`, which has room for every point, with the finding's bytes. */
void finding_history(const struct series *series, const struct finding *finding, double *live);

/* Its growth for each hit of a progress point; NAN if that was not hit meanwhile. */
double finding_per_progress(const struct series *series, const struct finding *finding,
                            size_t name);

/* The bytes by which it is ranked among those of its verdict. */
double finding_importance(const struct finding *finding);

/* Whether it is held memory that grew to the end, with nothing in its history to explain that. */
bool finding_rises(const struct finding *finding);

/* The type of most of the bytes from its own line, without the members'. It may have no name. */
struct block_type finding_type(const struct series *series, const struct finding *finding);

/* The path to most of the same blocks, or else to the members'. NULL if none is known. */
const struct holder_path *finding_path(const struct series *series, const struct finding *finding);

/* The variable, thread or mapping at the start of that path, or else of the holder's chain. */
struct root_name {
    enum root_kind kind;
    const char *name; /* May be NULL. */
};
struct root_name finding_root(const struct series *series, const struct finding *finding);

/* The link that is most likely the table of a script's list, dict or set, or NULL. */
const struct chain_link *finding_container(const struct holder *holder);

/* Multiplies its live bytes and its growth. */
void finding_scale(struct finding *finding, double factor);

/* Corrects the peak, given the samples' and a scan's figures for the bytes that stayed. */
void finding_recount_peak(struct finding *finding, double sampled, double counted);

/* A leak that is neither minor nor dropped at exit. */
bool finding_is_urgent(const struct finding *finding);

/* For qsort: worst first, and the suppressed last. */
int finding_compare(const void *left, const void *right);

void finding_free(struct finding *finding);
