/* What the shim records about a run. The same structures fill its tables, the live profile and the
 * snapshot writer, so they hold no pointers. docs/internals/snapshot-format.md says what the fields
 * mean.
 *
 * Times are nanoseconds since recording began. Everything is an integer, because floating point
 * inside malloc would raise the program's exception flags. A change here changes the live
 * profile's layout: raise LIVE_VERSION. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    RECORD_BIRTH_BUCKETS = 16,
    RECORD_LIFETIME_BUCKETS = 8,
    RECORD_MAX_MODULES = 16384,
    RECORD_MAX_THREAD_NAMES = 1024,
    RECORD_MAX_PROGRESS_POINTS = 64,
    RECORD_THREAD_NAME_SIZE = 16,
    RECORD_SCRIPT_TEXT_SIZE = 2048,
};

/* A site of the last kind has mappings that are in no total, and only serve the account of memory.
 */
enum record_kind { RECORD_MALLOC, RECORD_MMAP, RECORD_POOL, RECORD_THREAD, RECORD_ASIDE };
enum record_cut { RECORD_WHOLE, RECORD_CUT_DEPTH, RECORD_CUT_TABLE, RECORD_CUT_UNWIND };

enum record_trigger {
    RECORD_NO_TRIGGER,
    RECORD_BY_ALLOCATION,
    RECORD_BY_DEALLOCATION,
    RECORD_BY_INUSE,
    RECORD_BY_TIMER,
    RECORD_BY_SIGNAL,
    RECORD_BY_API,
    RECORD_AT_EXIT,
    RECORD_FROM_OUTSIDE,
    RECORD_AFTER_DEATH,
    RECORD_AT_EXEC,
};

struct record_counts {
    uint64_t live_objects, live_bytes, allocated_objects, allocated_bytes;
};

/* One frame in the tree of stacks. Ids count from 1, and a parent's is below its children's. */
struct record_node {
    uint64_t address;
    uint32_t parent; /* the caller, or 0 */
    uint32_t module; /* or 0 */
};

/* A node whose address has this bit is a script's frame, and the other bits are that frame's id. */
#define RECORD_SCRIPT_FRAME (1UL << 63)

struct record_script_frame {
    uint32_t function, file; /* ids of texts */
    uint32_t line;           /* or 0 */
};

struct record_site {
    uint32_t node;   /* the leaf, or 0 if no frame was kept */
    uint16_t thread; /* id of the thread's name, or 0 */
    uint8_t kind, cut;
    uint64_t birth_shift; /* a bucket of `births` is 2^birth_shift wide */
    struct record_counts counts;
    /* The peak values hold only while peak_epoch is the run's. Otherwise the site has not changed
     * since the peak, and its live values are its peak values. */
    uint64_t peak_epoch, peak_bytes;
    unsigned __int128 peak_variance, live_bytes_variance, allocated_bytes_variance;
    uint64_t live_objects_variance, allocated_objects_variance;
    uint64_t smallest, largest;
    uint64_t lifetimes[RECORD_LIFETIME_BUCKETS];
    uint64_t births[RECORD_BIRTH_BUCKETS];
};

struct record_module {
    uint64_t start, end, bias;
    uint64_t text_start, text_end, text_offset;
    uint64_t file_size, file_time; /* only without a build ID */
    uint8_t is_main, build_id_size;
    uint8_t build_id[62];
};

struct record_progress {
    uint64_t count;
    uint64_t kind; /* Coz's numbers: 1 throughput, 2 begin, 3 end */
    char name[240];
};

struct record_totals {
    struct record_counts counts;
    uint64_t peak_bytes, peak_time, peak_epoch, birth_shift;
    uint64_t samples, interval, max_interval;
    uint64_t dropped_samples, dropped_frees, shortened_samples, failed_snapshots;
    uint32_t dropped_modules, dropped_hooks;
};

struct record_allocator {
    char name[16];
    uint64_t allocated, held, time; /* `held` is 0 until the allocator has been asked */
};

struct record_memory {
    /* Each is 0 if unknown. */
    uint64_t rss, anonymous, shared, shared_size, swap, threads, stacks, globals, arenas;
};

struct record_activity {
    uint64_t age, cpu, queued, waits, preemptions, disk_bytes, pipe_bytes, peak_rss;
    bool listens;
};

/* Fixed for the length of a run. */
struct record_run {
    uint64_t id, started, forked;
    uint64_t tree; /* the same in the first process under a prefix and in all its descendants */
    int32_t pid, parent;
    uint32_t depth;
    uint8_t automatic, libunwind, records_malloc, records_mmap;
    uint8_t is_attached, records_aside;
    char unhooked[16]; /* an allocator that the hooks do not see */
    char command[1024];
};

/* Widens the site's birth buckets to 2^shift, which is not below their present width. */
void record_fold_births(struct record_site *site, uint64_t shift);
