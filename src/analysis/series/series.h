/* One run of one process as sites by snapshots. Stacks that symbolize alike are one site. Only the
 * changes of each site are kept, a few bytes apiece. A zeroed series is empty. */
#pragma once

#include "analysis/blame/blame.h"
#include "analysis/series/change_log.h"
#include "analysis/series/suppressions.h"
#include "profile/known_stacks.h"
#include "profile/paths.h"

/* One snapshot. Unknown numbers are 0, and unknown strings NULL. */
struct series_point {
    const char *source, *trigger;
    double elapsed; /* Never below the previous point's. See `enum series_clock`. */
    double taken;   /* The same, but `elapsed` stands still from the scan at exit on. */
    int64_t live_bytes, live_objects, allocated_bytes;
    int64_t peak_bytes;  /* So far. */
    int64_t arena_bytes; /* Of `live_bytes`, in blocks that glibc would keep in its arenas. */
    struct memory_record memory;
    double scan_elapsed;                         /* When its scan began. */
    int64_t allocator_allocated, allocator_held; /* Fresh figures only. */
    double allocator_elapsed;                    /* When they were read. */
    int64_t present_interval;                    /* Between samples, at this moment. */
    int64_t interval; /* The longest between samples so far; 0 while all is exact. */
    double variance;  /* Of the live bytes. */
    double birth_width;
    const int64_t *progress; /* Hits of the first `progress_count` of the series' names. */
    size_t progress_count;
};

/* Where `elapsed` comes from. */
enum series_clock {
    SERIES_RECORDED,   /* Seconds since recording began. */
    SERIES_FILE_TIMES, /* Seconds since the first file was written. */
    SERIES_ORDER,      /* No time is known: points count 0, 1, 2... */
};

/* See struct lead. */
struct series_lead {
    struct series_lead *next;
    enum lead_kind kind;
    double seen, blocks;
    int64_t offset, owner_size;
    const char *field, *owner; /* The second is the function that made the owner. May be NULL. */
    const uint32_t *frames;    /* Indexes into the paths' frames, from the first that tells. */
    const uint32_t *owner_frames;
    uint32_t depth, owner_depth;
    uint32_t
        distance; /* Frames between the event and the user's own code; UINT32_MAX if none is. */
};

struct series_leads {
    struct series_lead *first;
    double left_blocks;
    double all_blocks, top_blocks; /* With those freed; without those that lost ones point to. */
};

/* What the latest scan found unreachable at a site. */
struct series_lost {
    double bytes, objects, variance, indirect_bytes, late_bytes;
    double probable_bytes, inherited_bytes; /* Not in `bytes`. */
    bool hides_pointers;
    double earlier_bytes;            /* What the scan before had found. */
    const struct lost_owner *owners; /* With sites of the series, not of a snapshot. */
    size_t owner_count;
    double
        sampled_bytes; /* `bytes` as the samples alone estimate it, and so as the curves have it. */
    struct series_leads leads;
    int64_t count_size; /* See struct reach. */
    const struct content *contents;
};

/* What a scan found reachable at a site: the latest scan, unless a teardown came before it. */
struct series_held {
    double bytes;
    size_t point;                                        /* The first after the scan. */
    const char *cause;                                   /* Of the scan. */
    double measured_bytes, resident_bytes, pinned_bytes; /* These cover its lost blocks too. */
    struct holder
        holder; /* Its links have sites of the series plus 1, and its module means nothing. */
    int64_t depth;
    const char *root_module; /* The path of the module whose variable that is, or NULL. */
    struct series_leads leads;
};

/* The fields of a site's history. */
enum { HISTORY_LIVE, HISTORY_DEVIATION, HISTORY_FIELDS };

/* And of what became of its blocks. Mappings that are recorded aside are kept apart from the live
 * bytes, which the views add up. */
enum { FATE_FREED, FATE_LOST, FATE_ASIDE, FATE_FIELDS };

/* What else `diff` reads of a site to tell a change of its live bytes from noise. */
enum {
    TALLY_VARIANCE,
    TALLY_ALLOCATED,
    TALLY_ALLOCATED_VARIANCE,
    TALLY_SMALLEST,
    TALLY_BIRTHS,
    TALLY_FIELDS = TALLY_BIRTHS + SNAPSHOT_BIRTH_BUCKETS
};

struct series_tally {
    struct change_log changes;
    int64_t last[TALLY_FIELDS];
};

/* So many of a site's `lifetimes` count the blocks that were freed within a millisecond. */
enum { SERIES_SHORT_LIVED_BUCKETS = 3 };

/* One call path. Its values are those of the last snapshot. */
struct series_site {
    const char *thread; /* NULL if unknown, or if several threads allocate here. */
    int64_t live_bytes, live_objects, allocated_bytes, allocated_objects, peak_bytes;
    int64_t smallest, largest, lifetimes[SNAPSHOT_LIFETIME_BUCKETS];
    double variance, peak_variance, allocated_variance; /* Of those bytes. */
    double aside_bytes, aside_allocations, freed_bytes;

    /* Set by series_finish. */
    uint32_t blamed; /* An index into its path's frames. */
    bool is_own;     /* That frame is the user's own code. */
    bool is_import;  /* It is an installed module's start-up. */
    bool is_direct;  /* It is a mapping that the user's own code made itself. */

    /* From here on, a new snapshot does not reset it. */
    struct series_lost lost;
    struct series_held held;
    struct block_type type;
    bool is_aside;
    bool is_sampled; /* Else only scans have seen its blocks, and it has no history. */

    struct {
        struct change_log changes;
        int64_t last[HISTORY_FIELDS];
        bool many_threads;
    } history;
    struct {
        struct change_log changes;
        int64_t last[FATE_FIELDS];
    } fates;
};

struct series_births {
    float bytes[SNAPSHOT_BIRTH_BUCKETS]; /* Live, by time of allocation. */
    float objects;
};

/* What one snapshot saw of every site's past. */
struct series_ages {
    double width;                       /* Of a bucket; 0 if the snapshot has no ages. */
    VECTOR(struct series_births) sites; /* Lacks the sites that came later. */
    VECTOR(uint32_t) listed;            /* The sites that it has rows for; some may come twice. */
};

struct series {
    VECTOR(struct series_point) points;
    struct paths paths; /* Site i has path i. */
    VECTOR(struct series_site) sites;
    enum series_clock clock;
    double start_time;             /* The Unix time at which `elapsed` is 0. */
    double code_bytes, data_bytes; /* The size of the last point's modules, and of their data. */
    bool has_variances, has_allocated, has_peak;
    bool was_signalled; /* `run` passed on a signal that asks it to end. */
    double signal_elapsed,
        earlier_scan_elapsed;            /* The latest such signal; the last scan but one. */
    const char *program;                 /* The executable's path. */
    const struct series *parent;         /* Its last snapshot, or NULL. */
    size_t missing_count;                /* Processes beside it that could not be profiled. */
    struct snapshot last;                /* The last point's, with no progress points. */
    VECTOR(const char *) progress_names; /* Coz's throughput points, and the ends of its pairs. */
    struct series_ages ages[8];          /* From the last point back, to before a teardown. */
    struct known_stacks known_stacks;    /* For whoever reads its snapshots. */
    struct arena arena;
    struct suppressions lost_suppressions; /* Built in, and for lost blocks only. */
    bool ignores_losses;                   /* By __lsan_is_turned_off. */
    const char *unread_setting;            /* See struct lsan_settings. */

    bool keeps_tallies;                  /* Set it before adding. */
    VECTOR(struct series_tally) tallies; /* By site; none unless the files tell of sampling. */
};

/* Adds a symbolized profile as the next point, and keeps no pointer into it. Fails, adding
 * nothing, if it has no live bytes to tell of. `file_time` is its Unix time, or 0. */
struct error *series_add(struct series *series, const struct profile *profile, double file_time);

/* Also takes from a forked process's losses those that it inherited. `parent` may be NULL. */
void series_set_parent(struct series *series, const struct series *parent);

/* Call it after adding, and before reading. More may be added later. `rules` may be NULL. */
void series_finish(struct series *series, const struct blame_rules *rules);

/* Adds the site's live bytes at each point to `live`, and their variances to `variances`, which
 * may be NULL. Both have room for every point. */
void series_add_history(const struct series *series, uint32_t site, double *live,
                        double *variances);

/* The same for the bytes that it has freed, and that the latest scan found lost. */
void series_add_fates(const struct series *series, uint32_t site, double *freed, double *lost);

double series_bytes_at(const struct series *series, uint32_t site, size_t point);

/* By how much the process itself grew between two points, as far as is known. */
double series_process_growth(const struct series *series, size_t from, size_t to);

/* What the snapshot at `point` saw of the site, or NULL if that is not one of the last few. */
const struct series_births *series_births_at(const struct series *series, uint32_t site,
                                             size_t point);

/* Whether the last point may have been taken after the program tore its data down: by an exit, and
 * in any way. */
bool series_ends_at_exit(const struct series *series);
bool series_has_ended(const struct series *series);

enum ending { ENDING_NONE, ENDING_EXIT, ENDING_KILLED, ENDING_CRASHED, ENDING_COUNT };
extern const char *const series_ending_names[ENDING_COUNT];

/* How the process ended, as far as its snapshots tell. A crash counts as ENDING_KILLED where the
 * signal is unknown. `signal`, if not NULL, gets a name such as "SIGSEGV", or NULL. */
enum ending series_ending(const struct series *series, const char **signal);

/* A fork that came and went, and has little but what it inherited. */
bool series_is_brief_fork(const struct series *series);

static inline const struct series_point *series_last_point(const struct series *series)
{
    return &series->points.items[series->points.count - 1];
}

/* A frame of the site's path. Level 0 is the leaf. */
static inline const struct frame *series_frame(const struct series *series, uint32_t site,
                                               size_t level)
{
    return &series->paths.frames.items[series->paths.list.items[site].frames[level]];
}

/* The frame that the site is charged to. */
const struct frame *series_blamed_frame(const struct series *series, uint32_t site);

void series_free(struct series *series);
