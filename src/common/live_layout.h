/* The live profile: a file on tmpfs that the shim keeps mapped and the tool reads from outside.
 *
 * It is named LIVE_NAME_FORMAT and is private to its owner. The process holds an exclusive flock
 * on it through the mapping, so a file that can be locked belongs to a process that is gone.
 *
 * After the header comes a log of entries that only grows. The n-th entry of a type has id n.
 * Sites are rewritten in place; their checksum tells a reader when it caught one half-written. */
#pragma once

#include "common/scan_record.h"

#include <limits.h>
#include <stddef.h>
#include <string.h>

#define LIVE_NAME_START "heapsamp-"
#define LIVE_NAME_END ".live"
#define LIVE_NAME_FORMAT LIVE_NAME_START "%d-%016lx" LIVE_NAME_END /* pid, run */
#define LIVE_MAGIC 0x6576696c706d6173UL

enum { LIVE_VERSION = 9, LIVE_RECENT_SAMPLES = 4096, LIVE_ALIGNMENT = 16 };

struct live_sample {
    uint64_t time, bytes;
    uint32_t site;
    int32_t thread_id;
};

/* What `heapsamp run` has found out about a process. Without it, the process scans itself. */
enum live_reader { LIVE_NOT_SEEN, LIVE_TOOL_READS, LIVE_TOOL_MAY_NOT_READ };

/* Scans for lost blocks. Whoever makes one writes its scan_result at `result_offset`, and then
 * `number` or `skip`. */
struct live_scan {
    /* The shim's. */
    uint64_t guide;   /* its address, or 0 if there are to be no more scans */
    int64_t interval; /* HEAP_PROFILE_SCAN_INTERVAL */
    uint64_t result_offset;
    uint64_t wants_figures; /* the allocator's, which the tool is to work out */
    uint64_t is_ending;     /* the guide's waiter waits for the last scan */

    uint64_t reader, has_ended, follows_signal; /* the tool's */
    struct live_figures {
        uint64_t allocated, held, time;
    } figures;
    uint64_t wanted, answered; /* a tool that may not read the process raises the first to ask */
    uint64_t number;
    struct scan_skip skip; /* of the latest attempt; its failure is 0 if there was none */
};

static inline void live_take_newer_figures(struct record_allocator *allocator,
                                           const struct live_scan *scan)
{
    if (scan->figures.time <= allocator->time)
        return;
    allocator->allocated = scan->figures.allocated;
    allocator->held = scan->figures.held;
    allocator->time = scan->figures.time;
}

/* Why sites are missing from the file. */
enum live_gap { LIVE_WHOLE, LIVE_NO_ROOM, LIVE_JUST_FORKED };

struct live_header {
    uint64_t magic; /* written last */
    uint32_t version;
    uint32_t finished;   /* the process ended cleanly, but left the file in place */
    uint64_t used;       /* bytes of whole entries, this header included */
    uint32_t incomplete; /* an enum live_gap */
    uint32_t listens;
    int64_t origin; /* the pid that began this recording: its own, or that of a parent of forks */
    /* The series' highest snapshot number so far. A tool that adds to the series raises it. */
    uint64_t last_number;
    uint64_t clock_origin, unix_origin; /* both clocks when recording began */
    uint64_t last_change, profiler_bytes;
    uint64_t sample_count; /* sample n is in recent[n % LIVE_RECENT_SAMPLES] */
    uint64_t point_count;
    struct live_scan scan;
    struct record_totals totals;
    struct record_allocator allocator;
    struct record_run run;
    char prefix[PATH_MAX]; /* absolute, with any _PID */
    uint8_t module_is_loaded[RECORD_MAX_MODULES];
    struct record_progress points[RECORD_MAX_PROGRESS_POINTS];
    struct live_sample recent[LIVE_RECENT_SAMPLES];
} __attribute__((aligned(LIVE_ALIGNMENT)));

enum live_entry_type {
    LIVE_MODULE = 1,   /* a record_module, then its terminated path */
    LIVE_THREAD_NAME,  /* RECORD_THREAD_NAME_SIZE bytes */
    LIVE_NODE,         /* a record_node */
    LIVE_SITE,         /* a record_site */
    LIVE_SCRIPT_TEXT,  /* terminated */
    LIVE_SCRIPT_FRAME, /* a record_script_frame */
};

struct live_entry {
    uint32_t type;
    uint32_t size;     /* this head and the padding to LIVE_ALIGNMENT included */
    uint64_t checksum; /* of a site */
};

static inline uint64_t live_checksum(const struct record_site *site)
{
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t offset = 0; offset < sizeof *site; offset += sizeof sum) {
        uint64_t word;
        memcpy(&word, (const char *)site + offset, sizeof word);
        sum += word;
        sum_of_sums += sum;
    }
    return sum * 0x9e3779b97f4a7c15UL + sum_of_sums;
}
