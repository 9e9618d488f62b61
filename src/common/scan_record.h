/* The result of a scan for lost blocks, as the scan, the live profile and the snapshot writer hold
 * it. docs/snapshot-format.md says what the fields mean. The rules of record.h apply. */
#pragma once

#include "common/record.h"

#include <limits.h>
#include <stddef.h>

enum { SCAN_LINKS = 6, SCAN_OWNERS = 3, SCAN_NAME_SIZE = 32, SCAN_MOST_MODULES = 64 };

enum scan_cause { SCAN_PERIODIC, SCAN_BY_REQUEST, SCAN_BEFORE_SIGNAL, SCAN_AT_EXIT, SCAN_CAUSES };

enum scan_root {
    SCAN_NO_ROOT,
    SCAN_GLOBAL,
    SCAN_THREAD_LOCAL,
    SCAN_STACK,
    SCAN_MAPPING,
    SCAN_ROOTS
};

/* Why a scan was skipped. */
enum scan_obstacle {
    SCAN_NO_OBSTACLE,
    SCAN_SHORT_OF_MEMORY,
    SCAN_NO_PROC,
    SCAN_SECCOMP,
    SCAN_PTRACE_REFUSED,
    SCAN_FORK_REFUSED,
    SCAN_PID_NAMESPACE,
    SCAN_BUSY,
    SCAN_THREAD_STUCK,
    SCAN_UNKNOWN_BLOCKS,
    SCAN_UNSUITED_MEMORY,
    SCAN_BRIEF_CHILD,
    SCAN_DIED,
    SCAN_NO_ROOM,
    SCAN_MISSED_UNFORKED, /* not final: the next attempt saves that memory first */
    SCAN_OBSTACLES
};

struct scan_link {
    uint64_t size;
    uint32_t site, count;
};

struct scan_owner {
    uint64_t site, bytes;
};

struct scan_site {
    uint32_t id;
    uint16_t root_module; /* among the result's own, from 1; or 0 */
    uint8_t root_kind, link_count;
    uint64_t scanned_bytes, lost_objects, lost_bytes, lost_objects_variance;
    uint64_t indirect_bytes, late_bytes, resident_bytes, pinned_bytes, root_address;
    unsigned __int128 lost_bytes_variance;
    char root_name[SCAN_NAME_SIZE];
    struct scan_link links[SCAN_LINKS];
    struct scan_owner owners[SCAN_OWNERS];
};

/* A module that holds a root. No stack need have run through it. */
struct scan_module {
    struct record_module record;
    char path[PATH_MAX];
};

/* The sites are in order of id, and the modules follow them. */
struct scan_result {
    uint64_t number; /* from 1; written last */
    uint64_t time, pause, duration;
    uint64_t blocks, bytes, lost_blocks, lost_bytes, sampled_lost_bytes;
    uint32_t site_count, module_count;
    uint8_t cause, knows_resident, follows_signal;
    struct scan_site sites[];
};

struct scan_skip {
    uint64_t time;
    uint32_t cause, obstacle;
};

static inline struct scan_module *scan_record_modules(const struct scan_result *result)
{
    return (struct scan_module *)&result->sites[result->site_count];
}

static inline size_t scan_record_size(size_t sites, size_t modules)
{
    return sizeof(struct scan_result) + sites * sizeof(struct scan_site) +
           modules * sizeof(struct scan_module);
}

/* NULL if there is no result, or it saw no block of that site. */
const struct scan_site *scan_record_find_site(const struct scan_result *result, uint32_t id);

/* Completes "the scan was skipped because …". */
const char *scan_record_explain(enum scan_obstacle obstacle);
