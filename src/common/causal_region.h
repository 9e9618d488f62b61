/* The memory that `heapsamp causal` shares with every process of the program. The tool plans the
 * experiments and reads DWARF; the library takes samples and inserts delays. Times are nanoseconds.
 * Each field is written by the library unless it says otherwise. */
#pragma once

#include <limits.h>

#include "common/record.h"

/* Holds the path of the region. */
#define CAUSAL_REGION_VARIABLE "HEAPSAMP_CAUSAL"
#define CAUSAL_MAGIC 0x316c6173756163ULL

enum {
    CAUSAL_MAX_POINTS = 64,
    CAUSAL_MAX_MODULES = 1024,
    CAUSAL_MAX_DEPTH = 126,
    CAUSAL_RING_SIZE = 4096,
    CAUSAL_BLOCK_BYTES = 32,
    CAUSAL_BLOCK_BITS = 17,
    CAUSAL_MODULE_SHIFT = 48,
};

/* The tool numbers the source lines that experiments may select, from 1. */
typedef uint16_t causal_line;
enum { CAUSAL_NO_LINE = 0, CAUSAL_MAX_LINES = UINT16_MAX };

/* The same in every process: the module's number from 1, above an ELF address. */
typedef uint64_t causal_address;

/* Written as one word, so that no thread sees half of it. */
union causal_experiment {
    uint32_t bits;
    struct {
        causal_line line;
        uint16_t percent;
    };
};

/* Coz's layout and numbers. */
enum causal_counter_kind { CAUSAL_THROUGHPUT = 1, CAUSAL_BEGIN, CAUSAL_END };
struct causal_counter {
    uint64_t count, backoff;
} __attribute__((aligned(64)));

/* Delays, and the same weighted by the operations that were in flight during each. */
struct causal_overlap {
    uint64_t delay, weighted;
};

enum causal_point_state { CAUSAL_UNUSED, CAUSAL_BEING_NAMED, CAUSAL_READY };

struct causal_point {
    struct causal_counter begun, done;
    /* Of the threads that are known to begin or end its operations, and of the others. */
    struct causal_overlap carriers, others;
    uint32_t state, is_latency;
    char name[512];
};

struct causal_module {
    uint32_t is_ready;
    struct record_module record;
    char path[PATH_MAX];
};

/* The line of each byte in an aligned run of code. */
struct causal_block {
    causal_address start; /* 0 in a free slot. Stored last. */
    causal_line lines[CAUSAL_BLOCK_BYTES];
};

/* Its line is the first that one of `unknown` turns out to have, or else `line`. */
struct causal_sample {
    uint64_t sequence; /* Its place in the ring, from 1. Stored last. */
    int32_t thread;
    bool counts; /* If false, it only asks for its addresses to be looked up. */
    uint8_t unknown_count;
    causal_line line;
    causal_address unknown[CAUSAL_MAX_DEPTH];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): busy words have cache lines apart */
struct causal_region {
    /* The tool's. */
    uint64_t magic;
    bool selects_allocations, counts_exits;
    union causal_experiment experiment;
    uint64_t forgiven; /* `delay` at the start of the experiment. No thread owes any of it. */

    /* What every thread should have been delayed by. The real clock minus it is virtual time. */
    uint64_t delay __attribute__((aligned(64)));
    /* The sum of all threads' pauses. */
    uint64_t paused __attribute__((aligned(64)));
    /* When a thread last wrote to a descriptor. */
    uint64_t last_write __attribute__((aligned(64)));

    uint64_t sample_count __attribute__((aligned(64)));
    uint32_t process_count, module_count, refused_points, failed_timers, confined_processes;
    uint64_t latency_points; /* A bit for each. */
    struct causal_point points[CAUSAL_MAX_POINTS];
    struct causal_module modules[CAUSAL_MAX_MODULES];
    struct causal_sample samples[CAUSAL_RING_SIZE];

    /* The tool's: a hash table that it never fills. */
    struct causal_block blocks[1 << CAUSAL_BLOCK_BITS];
};

#define CAUSAL_LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define CAUSAL_STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define CAUSAL_ADD(field, amount) __atomic_fetch_add(&(field), amount, __ATOMIC_RELAXED)

static inline causal_address causal_block_start(causal_address address)
{
    return address - address % CAUSAL_BLOCK_BYTES;
}

/* The block that holds the address, or else the free slot where it belongs. */
static inline struct causal_block *causal_block_of(struct causal_region *region,
                                                   causal_address address)
{
    causal_address start = causal_block_start(address);
    for (uint64_t slot = start * 0x9e3779b97f4a7c15 >> (64 - CAUSAL_BLOCK_BITS);; slot++) {
        struct causal_block *block = &region->blocks[slot % (1 << CAUSAL_BLOCK_BITS)];
        causal_address found = CAUSAL_LOAD(block->start);
        if (!found || found == start)
            return block;
    }
}

static inline uint64_t causal_in_flight(const struct causal_point *point)
{
    uint64_t done = CAUSAL_LOAD(point->done.count), begun = CAUSAL_LOAD(point->begun.count);
    return begun > done ? begun - done : 0;
}
