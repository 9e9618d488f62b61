/* The result of a scan for lost blocks, as the scan, the live profile and the snapshot writer hold
 * it. docs/internals/snapshot-format.md says what the fields mean. The rules of record.h apply. */
#pragma once

#include "common/record.h"
#include "common/scan/call_sites.h"

#include <limits.h>
#include <stddef.h>

enum {
    SCAN_LINKS = 6,
    SCAN_OWNERS = 3,
    SCAN_NAME_SIZE = 32,
    SCAN_MOST_MODULES = 64,
    SCAN_MOST_SITES = 1 << 23, /* a higher id is this plus that of a call site without samples */
    SCAN_MOST_CALL_SITES = 4096,
    SCAN_MOST_LEADS = 512,
    SCAN_MOST_CONTENTS = 96,
    SCAN_CONTENT_SIZE = 48,
    SCAN_MOST_WATCHED = 8192,
    SCAN_MOST_NAMES = 128,
    SCAN_SIZE_CLASSES = 1280,
};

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
enum scan_failure {
    SCAN_NO_FAILURE,
    SCAN_SHORT_OF_MEMORY,
    SCAN_UNREADABLE,
    SCAN_TOO_SPARSE,
    SCAN_UNKNOWN_BLOCKS,
    SCAN_BRIEF_CHILD,
    SCAN_TOO_SLOW,
    SCAN_NO_SCANNER,
    SCAN_NO_ROOM,
    SCAN_INTERRUPTED, /* by the process's end or a more urgent scan; it is not recorded */
    SCAN_FAILURES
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
    uint8_t root_module; /* among the result's own, from 1; or 0 */
    uint8_t root_kind, link_count, hides_pointers;
    uint64_t sampled_lost_bytes; /* `lost_bytes` as its samples alone estimate it */
    uint8_t is_counted;          /* some of its figures come from tags */
    struct scan_basis {
        uint64_t freed, left, tops;
    } basis[2];          /* for the leads of its held blocks, and of its lost ones */
    uint64_t count_size; /* of a lost block that may have a reference count; or 0 */
    uint64_t scanned_bytes, lost_objects, lost_bytes, lost_objects_variance;
    uint64_t probably_objects, probably_bytes, withdrawn_bytes;
    uint64_t indirect_bytes, late_bytes, resident_bytes, pinned_bytes, root_address, depth;
    unsigned __int128 lost_bytes_variance;
    char root_name[SCAN_NAME_SIZE];
    struct scan_link links[SCAN_LINKS];
    struct scan_owner owners[SCAN_OWNERS];
};

struct scan_lead {
    uint32_t site;
    uint16_t offset;
    uint8_t kind, is_lost;
    uint64_t seen, blocks, owner_size;
    struct call_stack stack, owner;
};

/* Text in the block, text that a word of it points to, and a 32-bit number. */
enum scan_content_kind { SCAN_TEXT, SCAN_POINTED_TEXT, SCAN_NUMBER, SCAN_CONTENT_KINDS };

struct scan_content {
    uint32_t site;
    uint16_t offset;
    uint8_t kind, is_cut;
    uint32_t blocks, compared;
    char text[SCAN_CONTENT_SIZE + 8];
};

/* A module that holds a root. No stack need have run through it. */
struct scan_module {
    struct record_module record;
    char path[PATH_MAX];
};

/* The top of a tree that was called lost, for the next scan to check that it stays so. */
struct scan_watched {
    uint64_t hidden_address, size;
    uint64_t birth;        /* if it was sampled */
    uint32_t sample, site; /* 0 if it was not */
    uint32_t checksum;
};

/* What the tool's typed walk says of a site's blocks. A text is empty if it is not known. */
struct scan_name {
    uint64_t scanned_bytes; /* of the site at that walk, which may have been an earlier scan's */
    uint32_t site;
    uint8_t scanned_root; /* the site's `root_kind` then */
    uint8_t root_kind;    /* of the path; without one, the last three texts mean nothing */
    uint8_t is_guess;
    char type[160], variable[96], place[128], path[256];
};

/* The sites are in order of id. After them come the stacks of the last `stack_count` of them, which
 * are call sites; and then the leads, contents, modules, watched blocks and names. */
struct scan_result {
    uint64_t checksum; /* of all the rest, so that a reader can tell when it is being replaced */
    uint64_t number;   /* from 1 */
    uint64_t time, pause, duration;
    uint64_t blocks, bytes, lost_blocks, lost_bytes, sampled_lost_bytes;
    uint64_t probably_blocks, probably_bytes, withdrawn_bytes;
    uint64_t hidden_sizes[SCAN_SIZE_CLASSES / 64]; /* like `hides_pointers`, for unsampled blocks */
    uint32_t site_count, stack_count, lead_count, content_count, module_count, watched_count,
        name_count;
    uint32_t unseen_threads, unseen_registers;
    uint8_t cause, knows_resident, follows_signal, passes;
    struct scan_site sites[];
};

struct scan_skip {
    uint64_t time;
    uint32_t cause, failure;
};

static inline struct call_stack *scan_record_stacks(const struct scan_result *result)
{
    return (struct call_stack *)&result->sites[result->site_count];
}

static inline struct scan_lead *scan_record_leads(const struct scan_result *result)
{
    return (struct scan_lead *)&scan_record_stacks(result)[result->stack_count];
}

static inline struct scan_content *scan_record_contents(const struct scan_result *result)
{
    return (struct scan_content *)&scan_record_leads(result)[result->lead_count];
}

static inline struct scan_module *scan_record_modules(const struct scan_result *result)
{
    return (struct scan_module *)&scan_record_contents(result)[result->content_count];
}

static inline struct scan_watched *scan_record_watched(const struct scan_result *result)
{
    return (struct scan_watched *)&scan_record_modules(result)[result->module_count];
}

static inline struct scan_name *scan_record_names(const struct scan_result *result)
{
    return (struct scan_name *)&scan_record_watched(result)[result->watched_count];
}

/* The size that the head of a result gives it; 0 if the head is not one. */
size_t scan_record_size(const struct scan_result *head);

uint64_t scan_record_checksum(const struct scan_result *result);

/* For a copy of `size` bytes that comes from the live profile, which anyone may have changed. */
bool scan_record_is_sound(const struct scan_result *result, size_t size);

/* NULL if there is no result, or it has nothing on that site. */
const struct scan_site *scan_record_find_site(const struct scan_result *result, uint32_t id);
const struct scan_name *scan_record_find_name(const struct scan_result *result, uint32_t id);

/* Completes "the scan was skipped because …". */
const char *scan_record_explain(enum scan_failure failure);

/* How long to wait for the next periodic scan of a process, or UINT64_MAX for ever. `interval` is
 * HEAP_PROFILE_SCAN_INTERVAL, and `spent` the processor time of all its scans so far. */
uint64_t scan_record_next_gap(int64_t interval, uint64_t age, uint64_t spent);
