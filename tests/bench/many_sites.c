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

static volatile int is_dumping, is_over;
static double held_up;

/* Adds up how much longer than usual its allocations take during the snapshot. */
static void *bystander(void *arg)
{
    double usual = 1;
    for (uint64_t turn = 0; !is_over; turn++) {
        double began = seconds();
        free(descend(turn * 7919 % 100000, 10));
        double took = seconds() - began;
        if (!is_dumping)
            usual += (took - usual) / (double)(turn + 1);
        else
            held_up += took - usual;
    }
    return arg;
}

/* Makes N sites, and writes a snapshot while another thread allocates from them. */
static void dump(void)
{
    for (uint64_t path = 0; path < (uint64_t)atol(scenario_arguments[0]); path++)
        descend(path, 10);
    pthread_t thread = start(bystander, NULL);
    usleep(500000);
    double began = seconds();
    is_dumping = 1;
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, "HeapProfilerDump"))(NULL);
    is_over = 1;
    double took = seconds() - began;
    join(thread);
    printf("%f %f\n", took, held_up);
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
