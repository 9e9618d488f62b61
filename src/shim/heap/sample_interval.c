#include "shim/heap/sample_interval.h"

enum {
    /* So many samples are taken whatever the clock says, so that a small program is exact. A new
     * frame uses up several, for its unwind rule and its place in every snapshot. */
    EXACT_SAMPLES = 6000,
    SAMPLES_PER_NEW_FRAME = 4,

    SHORTEST_SHIFT = 4, /* a shorter interval would save nothing over being exact */
    LONGEST_SHIFT = 19,

    /* Once the interval is this long, sizes that hold few of the bytes get an eighth of it. */
    SHORTEST_SPLIT_SHIFT = 15,
    FINE_STEPS = 3,
    RARE_SHARE = 64,
    ALL_RARE_SHARE = 16,

    /* Parts of the time of which samples get one. Unsampled calls take about as much again. */
    TIME_SHARE = 200,
    PYTHON_TIME_SHARE = 80, /* samples with Python's frames cost more, and as many are needed */
    SEARCH_TIME_SHARE = 33,
    PYTHON_EXACT_SAMPLES = 500, /* more would all go to the interpreter's start */
    /* Only the allocation's half is timed. The free, and the caches that both disturb, cost about
     * as much again. */
    COST_FACTOR = 2,
    LONGEST_COST = 100000, /* anything longer was a wait for the processor */
    REVIEW_COST = 100000,
    REVIEW_TIME = 50000000,
    LARGEST_CREDIT = 10000000,
    HALF_LIFE_SHIFT = 28, /* the past fades by half in about a quarter of a second */

    /* Live samples and sites each get a fixed allowance and this share of the heap. */
    HEAP_SHARE = 250,
    SAMPLE_ALLOWANCE = 2 << 20,
    SITE_ALLOWANCE = 7 << 20,
};

#define FIXED_SITE_BUDGET (2UL << 30)
/* Each of a suite's tests has stacks of its own. */
#define MEASURING_SITE_ALLOWANCE (128UL << 20)

struct sample_interval sample_interval;

/* The recent past, fading: what the program allocated, by power of two of the size. */
static struct demand {
    uint64_t objects[LONGEST_SHIFT + 1], bytes[LONGEST_SHIFT + 1];
    uint64_t elapsed, samples, cost;
} demand;

static uint64_t exact_samples_left, last_review, cost_since_review;
static int64_t credit; /* nanoseconds of the budget not yet spent */

/* The intervals that hold while no region is measured, and the longest that the open ones accept.
 */
static uint64_t chosen, chosen_fine, ceiling = UINT64_MAX;
static bool has_measured;

static void choose(uint64_t interval, uint64_t fine_interval)
{
    chosen = interval;
    chosen_fine = fine_interval;
    __atomic_store_n(&sample_interval.interval, interval < ceiling ? interval : ceiling,
                     __ATOMIC_RELAXED);
    __atomic_store_n(&sample_interval.fine_interval,
                     fine_interval < ceiling ? fine_interval : ceiling, __ATOMIC_RELAXED);
    /* A search must see a slow leak soon after a busy start. Otherwise some seconds' delay is
     * worth having fewer checkpoints. */
    uint64_t checkpoint = sample_interval.is_searching ? 0 : sample_interval.fine_interval / 2;
    checkpoint = checkpoint > SAMPLE_INTERVAL_LEAST_CHECKPOINT ? checkpoint
                                                               : SAMPLE_INTERVAL_LEAST_CHECKPOINT;
    __atomic_store_n(&sample_interval.checkpoint,
                     sample_interval.is_automatic ? checkpoint : UINT64_MAX, __ATOMIC_RELAXED);
}

void sample_interval_set_ceiling(uint64_t longest)
{
    ceiling = longest;
    has_measured = true;
    choose(chosen, chosen_fine);
}

void sample_interval_start(uint64_t interval, uint64_t now)
{
    demand = (struct demand){0};
    exact_samples_left = EXACT_SAMPLES;
    last_review = now;
    cost_since_review = 0;
    credit = 0;
    __atomic_store_n(&sample_interval.is_automatic, !interval, __ATOMIC_RELAXED);
    choose(interval ?: 1, interval ?: 1);
    __atomic_store_n(&sample_interval.review_due, now + REVIEW_TIME, __ATOMIC_RELAXED);
}

static int shift_of(uint64_t size)
{
    return size >> LONGEST_SHIFT ? LONGEST_SHIFT : 63 - __builtin_clzl(size + 1);
}

uint64_t sample_interval_for(size_t size)
{
    bool is_rare =
        __atomic_load_n(&sample_interval.rare_sizes, __ATOMIC_RELAXED) >> shift_of(size) & 1;
    return is_rare ? sample_interval_fine() : sample_interval_current();
}

/* Counts are kept times SCALE, so that fading does not round a few of them away. */
enum { SCALE = 256 };

bool sample_interval_note_sample(const struct sample_weight *weight, uint32_t new_frames,
                                 uint64_t cost, uint64_t now)
{
    int shift = shift_of(weight->bytes - weight->excess);
    demand.objects[shift] += (uint64_t)weight->objects * SCALE;
    demand.bytes[shift] += shift < LONGEST_SHIFT ? (weight->bytes + weight->objects) * SCALE : 0;

    cost = (cost < LONGEST_COST ? cost : LONGEST_COST) * COST_FACTOR;
    demand.samples += SCALE;
    demand.cost += cost * SCALE;
    if (sample_interval.has_python && exact_samples_left > PYTHON_EXACT_SAMPLES)
        exact_samples_left = PYTHON_EXACT_SAMPLES;
    if (exact_samples_left) {
        const uint64_t used = 1 + (uint64_t)new_frames * SAMPLES_PER_NEW_FRAME;
        exact_samples_left -= used < exact_samples_left ? used : exact_samples_left;
        return !exact_samples_left || sample_interval_is_review_due(now);
    }
    cost_since_review += cost;
    return cost_since_review >= REVIEW_COST || sample_interval_is_review_due(now);
}

/* Halves for each half-life, and follows a straight line in between. */
static uint64_t fade(uint64_t value, uint64_t passed)
{
    uint64_t halvings = passed >> HALF_LIFE_SHIFT, rest = passed & ((1 << HALF_LIFE_SHIFT) - 1);
    value = halvings < 64 ? value >> halvings : 0;
    return value - (uint64_t)((unsigned __int128)value * rest >> (HALF_LIFE_SHIFT + 1));
}

static void fade_demand(uint64_t passed)
{
    for (int shift = 0; shift <= LONGEST_SHIFT; shift++) {
        demand.objects[shift] = fade(demand.objects[shift], passed);
        demand.bytes[shift] = fade(demand.bytes[shift], passed);
    }
    demand.samples = fade(demand.samples, passed);
    demand.cost = fade(demand.cost, passed);
    const uint64_t horizon = 2 << HALF_LIFE_SHIFT;
    demand.elapsed = horizon - fade(horizon - demand.elapsed, passed);
}

static uint64_t budget_of(uint64_t time, uint32_t share)
{
    uint64_t parts = sample_interval.favours_time   ? TIME_SHARE
                     : sample_interval.is_searching ? SEARCH_TIME_SHARE
                     : sample_interval.has_python   ? PYTHON_TIME_SHARE
                                                    : TIME_SHARE;
    return time / parts * share / WORKING_SHARE_WHOLE;
}

/* The shortest interval at which the recent past would have fitted the budget. Blocks longer than
 * an interval are one sample each, and shorter ones one sample for each interval of bytes. */
static int shift_for_time(uint32_t share)
{
    uint64_t cost = demand.samples ? demand.cost / demand.samples + 1 : 1;
    uint64_t affordable = budget_of(demand.elapsed, share) * SCALE / cost;
    uint64_t large_objects = 0, small_bytes = 0;
    for (int shift = 0; shift <= LONGEST_SHIFT; shift++)
        large_objects += demand.objects[shift];
    int shift = 0;
    for (; shift < LONGEST_SHIFT && large_objects + (small_bytes >> shift) > affordable; shift++) {
        large_objects -= demand.objects[shift];
        small_bytes += demand.bytes[shift];
    }
    return shift;
}

/* From two fifths of the allowance on, the interval doubles with each further twentieth. At nine
 * tenths it is 16 KiB, where samples grow more slowly than their share of the heap. */
static int shift_for_memory(uint64_t live_bytes, uint64_t sample_bytes)
{
    uint64_t twentieths = sample_bytes * 20 / (SAMPLE_ALLOWANCE + live_bytes / HEAP_SHARE);
    if (twentieths < 8)
        return 0;
    return twentieths < 40 ? (int)twentieths - 8 + SHORTEST_SHIFT : LONGEST_SHIFT;
}

/* A leak is usually a sliver of what a program allocates, so this is where samples tell most. */
static uint32_t find_rare_sizes(void)
{
    uint64_t total = 0, taken = 0;
    for (int shift = 0; shift < LONGEST_SHIFT; shift++)
        total += demand.bytes[shift];
    uint32_t rare = 0;
    for (int shift = 0; shift < LONGEST_SHIFT; shift++) {
        uint64_t bytes = demand.bytes[shift];
        if (bytes <= total / RARE_SHARE && taken + bytes <= total / ALL_RARE_SHARE) {
            taken += bytes;
            rare |= 1U << shift;
        }
    }
    return rare;
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

void sample_interval_review(uint64_t now, uint32_t share, uint64_t live_bytes,
                            uint64_t sample_bytes)
{
    uint64_t passed = now > last_review ? now - last_review : 0;
    int64_t saved = (int64_t)budget_of(passed, share) - (int64_t)cost_since_review;
    credit = credit + saved < LARGEST_CREDIT ? credit + saved : LARGEST_CREDIT;
    credit = credit > -LARGEST_CREDIT ? credit : -LARGEST_CREDIT;
    fade_demand(passed);
    last_review += passed;
    cost_since_review = 0;
    __atomic_store_n(&sample_interval.review_due, last_review + REVIEW_TIME, __ATOMIC_RELAXED);
    if (exact_samples_left)
        return;

    int least_shift = shift_for_memory(live_bytes, sample_bytes);
    int shift = larger(shift_for_time(share), least_shift);
    /* The average is slow to see a sudden burst. Once that has used up the credit, double. */
    if (credit < 0 && saved < 0)
        shift = larger(shift, __builtin_ctzl(chosen) + 1);
    shift = shift > LONGEST_SHIFT ? LONGEST_SHIFT : shift ? larger(shift, SHORTEST_SHIFT) : 0;
    int fine_shift = shift;
    if (shift >= SHORTEST_SPLIT_SHIFT && least_shift < shift)
        fine_shift = larger(shift - FINE_STEPS, least_shift);
    choose(1UL << shift, 1UL << fine_shift);
    __atomic_store_n(&sample_interval.rare_sizes, find_rare_sizes(), __ATOMIC_RELAXED);
}

uint64_t sample_interval_site_budget(uint64_t live_bytes)
{
    return sample_interval.is_automatic
               ? (has_measured ? MEASURING_SITE_ALLOWANCE : SITE_ALLOWANCE) +
                     live_bytes / HEAP_SHARE
               : FIXED_SITE_BUDGET;
}
