/* What a scan for lost blocks found. docs/internals/snapshot-format.md defines each field. A
 * snapshot holds the latest scan, which may be older than itself. Strings are interned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct scan_summary {
    /* "periodic", "request", "signal" (which `run` is about to pass on) or "exit". NULL if there
     * has been no scan. */
    const char *cause;
    bool follows_signal; /* This scan or an earlier one had that cause. */
    int64_t number;
    double elapsed, pause, duration;

    /* Counted over every block, sampled or not, and in the allocator's sizes. */
    int64_t blocks, bytes, lost_blocks, lost_bytes;
    /* `lost_bytes` as the samples estimate it. The ratio of the two corrects the sites' sum. */
    int64_t sampled_lost_bytes;
    /* Neither lost nor held, and in no figure above but `blocks` and `bytes`. See struct reach. */
    int64_t probably_blocks, probably_bytes, withdrawn_bytes;
    bool knows_resident;

    /* The latest attempt, if it failed. `reason` is NULL otherwise. */
    struct {
        const char *cause, *reason;
        double elapsed;
    } skipped;
};

enum root_kind { ROOT_NONE, ROOT_GLOBAL, ROOT_THREAD_LOCAL, ROOT_STACK, ROOT_MAPPING, ROOT_COUNT };

/* `count` blocks of one size in a row, each pointing to the next. A count of 0 stands for links
 * that are left out. */
struct chain_link {
    int64_t site; /* The id of one of their sites; 0 if none was sampled. */
    int64_t size, count;
};

struct holder {
    enum root_kind kind;
    /* The variable, once symbolized; else the thread or the mapped file. May be NULL. */
    const char *name;
    uint32_t module;  /* Of a variable: an index, or NO_MODULE. */
    uint64_t address; /* Of the pointer; for a thread's variable, its offset in the module's TLS. */
    uint64_t size;    /* Of the variable, once symbolized; or 0. */
    const struct chain_link *chain; /* From the root to a typical block of the site. */
    uint32_t link_count;

    /* What the typed walk found. It prefers owners, so its root may be another. */
    struct holder_path {
        const char *text; /* As in "server.sessions[].body"; NULL if there was no such walk. */
        enum root_kind kind;
        const char *variable,
            *place; /* As in "a local of main"; NULL if the root is no variable. */
    } path;
};

/* Lost blocks of that site lead to this many lost bytes of the present one. */
struct lost_owner {
    int64_t site, bytes;
};

struct block_type {
    const char *name; /* NULL if unknown. */
    bool is_guess;
};

enum lead_kind {
    LEAD_OWNER_FREED,
    LEAD_OVERWRITTEN,
    LEAD_OTHERS_FREED,
    LEAD_COUNT_RAISED,
    LEAD_KINDS
};
enum content_kind { CONTENT_TEXT, CONTENT_POINTED_TEXT, CONTENT_NUMBER, CONTENT_KINDS };
extern const char *const lead_kind_names[LEAD_KINDS], *const content_kind_names[CONTENT_KINDS];

/* Whether its stack is that of a call of free. */
static inline bool lead_is_of_free(enum lead_kind kind)
{
    return kind == LEAD_OWNER_FREED || kind == LEAD_OTHERS_FREED;
}

struct lead_stack {
    const uint32_t *locations; /* Leaf first. */
    uint32_t depth;
};

/* What may lead to a site's missing free. */
struct lead {
    struct lead *next;
    enum lead_kind kind;
    bool is_lost; /* It is about the site's lost blocks, and not its held ones. */
    int64_t seen, blocks, offset, owner_size;
    struct lead_stack stack, owner;
    const char *field; /* Once symbolized, as "ticket.note"; or NULL. */
};

/* What the leads' blocks are a share of. */
struct lead_basis {
    int64_t freed, left;
    int64_t tops; /* Of those left, the ones that no lost block points to. */
};

/* What its lost blocks have in common. */
struct content {
    const struct content *next;
    enum content_kind kind;
    int64_t offset, blocks, compared;
    const char *value;
    bool is_cut; /* The blocks share only this start of a text. */
};

/* One site at the scan. What it had lost is in the sample's HEAP_LOST_* values. */
struct reach {
    int64_t scanned_bytes;  /* Live at the scan. */
    int64_t indirect_bytes; /* Lost, and pointed to by other lost blocks. */
    int64_t late_bytes;     /* Lost at exit, but still reachable at the scan before. */
    int64_t resident_bytes; /* Of `scanned_bytes`, if the scan `knows_resident`. */
    int64_t pinned_bytes;   /* Freed memory, still in RAM, that lies just below its blocks. */
    /* Unreachable, but so few that the registers of running threads could hold them. */
    int64_t probably_objects, probably_bytes;
    /* Blocks of it that were called lost have been freed or written since, so it keeps pointers
     * where no scan can see them. What would be lost is in `withdrawn_bytes` instead. */
    bool hides_pointers;
    int64_t withdrawn_bytes;
    int64_t depth;        /* The most links from a root to one of its held blocks. */
    struct holder holder; /* Of the bytes that are not lost. */
    struct block_type type;
    const struct lost_owner *owners;
    uint32_t owner_count;

    bool is_counted; /* Some of its figures are counts, which its samples' may differ from. */
    int64_t sampled_lost_bytes; /* What those alone make of its lost bytes. */
    struct lead *leads;
    struct lead_basis basis[2]; /* By a lead's `is_lost`. */
    int64_t count_size;         /* Of a lost block that may have a reference count; or 0. */
    const struct content *contents;
};
