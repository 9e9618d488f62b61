/* Scenarios with very many stacks. Each prints its figures on one line. */
#include "../programs/shim/scenario.h"
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t block_size = 64;
static void *descend(uint64_t path, int depth);

#define BRANCH(name)                                                                               \
    NOINLINE static void *name(uint64_t path, int depth)                                           \
    {                                                                                              \
        return keep(descend(path, depth));                                                         \
    }
BRANCH(north)
BRANCH(south)
BRANCH(east)
BRANCH(west)

/* Every `path` below 4^depth has a stack of its own. */
NOINLINE static void *descend(uint64_t path, int depth)
{
    static void *(*const BRANCHES[])(uint64_t, int) = {north, south, east, west};
    return keep(depth ? BRANCHES[path % 4](path / 4, depth - 1) : malloc(block_size));
}

enum { BUCKETS = 1000, BUCKETS_PER_SECOND = 100000000 };

static volatile int is_dumping, is_over;
static double turns_of_length[BUCKETS], seconds_of_length[BUCKETS];

/* Times its allocations during the snapshot. Each takes the table lock twice. */
static void *bystander(void *arg)
{
    while (!is_over) {
        double began = seconds();
        free(keep(malloc(block_size)));
        double took = seconds() - began, length = took * BUCKETS_PER_SECOND;
        size_t bucket = length < BUCKETS ? (size_t)length : BUCKETS - 1;
        turns_of_length[bucket] += is_dumping;
        seconds_of_length[bucket] += is_dumping * took;
    }
    return arg;
}

/* All the time in turns that took over three times the median, whatever delayed them. */
static double held_up(void)
{
    double turns = 0, shorter = 0, total = 0;
    for (size_t i = 0; i < BUCKETS; i++)
        turns += turns_of_length[i];
    size_t median = 0;
    while ((shorter += turns_of_length[median]) < turns / 2)
        median++;
    for (size_t i = 3 * median < BUCKETS - 1 ? 3 * median : BUCKETS - 1; i < BUCKETS; i++)
        total += seconds_of_length[i];
    return total;
}

/* The share of `work`'s time for which another thread was held up. */
static double watch_bystander(void (*work)(const char *), double *took)
{
    memset(turns_of_length, 0, sizeof turns_of_length);
    memset(seconds_of_length, 0, sizeof seconds_of_length);
    is_dumping = is_over = 0;
    pthread_t thread = start(bystander, NULL);
    usleep(200000);
    double began = seconds();
    is_dumping = 1;
    work(NULL);
    is_over = 1;
    *took = seconds() - began;
    join(thread);
    return held_up() / *took;
}

static double snapshot_seconds;

static void spin(const char *unused)
{
    (void)unused;
    for (double end = seconds() + snapshot_seconds; seconds() < end;)
        continue;
}

/* Makes N sites, and writes a snapshot while another thread allocates. Then it only spins for as
 * long, to show how much of the delay is the machine's. */
static void dump(void)
{
    for (uint64_t path = 0; path < (uint64_t)atol(scenario_arguments[0]); path++)
        descend(path, 10);
    double spun,
        share = watch_bystander(dlsym(RTLD_DEFAULT, "HeapProfilerDump"), &snapshot_seconds);
    printf("%f %f %f\n", snapshot_seconds, share, watch_bystander(spin, &spun));
}

static long anonymous_bytes(void)
{
    long resident, shared;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, "%*s %ld %ld", &resident, &shared) == 2);
    fclose(statm);
    return (resident - shared) * getpagesize();
}

/* Keeps N blocks of 1000 bytes, and replaces them from ever-new stacks for so many seconds. Prints
 * its memory at each quarter. */
static void turnover(void)
{
    size_t count = (size_t)atol(scenario_arguments[0]);
    void **blocks = calloc(count, sizeof *blocks);
    uint64_t turn = 0;
    block_size = 1000;
    for (int quarter = 0; quarter < 4; quarter++) {
        for (double end = seconds() + atof(scenario_arguments[1]) / 4;
             turn < count || seconds() < end; turn++) {
            free(blocks[turn % count]);
            blocks[turn % count] = memset(descend(turn * 0x9e3779b97f4a7c15, 20), 1, block_size);
        }
        printf("%ld ", anonymous_bytes());
    }
}

SCENARIOS(SCENARIO(dump), SCENARIO(turnover))
