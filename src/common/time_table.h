/* One process's CPU and wall-clock samples. The table is one block without pointers, so under
 * `heapsamp run` it can be a shared file, which outlives a program that is killed. Entries refer to
 * one another by their offset in it, with 0 for none, and never move. Times are nanoseconds. */
#pragma once

#include "common/record.h"

#include <stddef.h>

/* Set by the tool: "cpu" or "wall", its own pid and the folder for the tables, with colons.
 */
#define TIME_TABLE_VARIABLE "HEAPSAMP_TIME"

/* The last byte is the layout's version. */
#define TIME_TABLE_MAGIC 0x01656d6974706568UL

enum { TIME_TABLE_ROOTS = 256, TIME_TABLE_ALIGNMENT = 16, TIME_TABLE_MOST_BYTES = 64 << 20 };

/* Every entry begins with its place in a trie of hashes, which grows without a lock. */
struct time_key {
    uint64_t hash;
    uint32_t children[4];
};

struct time_module {
    struct time_key key;
    struct record_module record;
    uint32_t earlier; /* the next in the list of modules */
    uint32_t id;      /* the shim's */
    char path[];
};

struct time_script_frame {
    struct time_key key;
    uint32_t line;
    char names[]; /* the function's, and then the file's */
};

/* A frame in the tree of stacks. Its parent lies at a lower offset. With RECORD_SCRIPT_FRAME in its
 * address, its `module` is a time_script_frame. */
struct time_node {
    struct time_key key;
    struct record_node record;
    uint32_t idle_threads; /* see time_table_find_idle */
};

struct time_thread {
    struct time_key key;
    uint64_t cpu, wall; /* see time_table_find_idle */
    int32_t id;         /* 0 if it stands for many threads of one name */
    char name[RECORD_THREAD_NAME_SIZE];
};

/* What one thread spent under one stack, running or else blocked. */
struct time_site {
    struct time_key key;
    uint64_t cpu, wall;
    uint32_t earlier; /* the next in the list of sites */
    uint32_t node, thread;
    uint8_t cut, is_blocked;
};

struct time_table {
    uint64_t magic;
    uint64_t used; /* bytes; it may pass `size` */
    uint64_t size;
    uint64_t period, unix_time, elapsed, samples;
    uint64_t dropped;   /* CPU time that the table had no room for */
    uint64_t unsampled; /* CPU time of threads without a timer; known at the end */
    uint64_t unseen;    /* wall time of blocked threads whose stacks the kernel would not show */
    uint32_t last_site, last_module;
    uint32_t roots[TIME_TABLE_ROOTS];
} __attribute__((aligned(TIME_TABLE_ALIGNMENT)));

/* The entry at `offset`, or NULL if there can be none of that size. */
static inline void *time_table_at(const struct time_table *table, uint32_t offset, size_t size)
{
    bool fits = offset >= sizeof *table && offset + size <= table->size;
    return fits && offset % TIME_TABLE_ALIGNMENT == 0 ? (char *)table + offset : NULL;
}

#define TIME_TABLE_AT(kind, table, offset)                                                         \
    ((struct time_##kind *)time_table_at(table, offset, sizeof(struct time_##kind)))

/* Visits each site. It ends even if the table is damaged. */
void time_table_for_sites(const struct time_table *table,
                          void (*visit)(const struct time_table *, struct time_site *, void *),
                          void *context);

/* A thread is idle if it was blocked at one stack for most of the recording, and hardly ran. Call
 * this before the next two. */
void time_table_find_idle(const struct time_table *table);
bool time_table_is_idle(const struct time_table *table, const struct time_site *site);

/* The site's wall time, where a crowd of threads that idle at one stack weighs as one thread. */
uint64_t time_table_shared_wall(const struct time_table *table, const struct time_site *site);

/* Calls `warn` with a sentence for each way in which the samples fall short. */
void time_table_explain_gaps(const struct time_table *table, void (*warn)(const char *sentence));
