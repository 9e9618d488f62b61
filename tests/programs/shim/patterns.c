/* Patterns of allocation that bias a careless sampler. Each prints what `measured` really
 * allocated: objects and bytes. */
#include "scenario.h"

static size_t objects, bytes;

NOINLINE static void *measured(void *old, size_t size)
{
    objects++;
    bytes += size;
    return keep(old ? realloc(old, size) : malloc(size));
}

static void report(void)
{
    printf("%zu %zu\n", objects, bytes);
}

static void tiny(void)
{
    for (int i = 0; i < 10000000; i++)
        free(measured(NULL, (size_t)i % 4));
    report();
}

static void mixed(void)
{
    for (int i = 0; i < 1000000; i++)
        free(measured(NULL, i % 10000 ? 64 : 300000));
    report();
}

/* A cycle takes exactly 512 off the countdown, and then exactly 512 bytes. */
static void cycle(void)
{
    for (int i = 0; i < 2000000; i++) {
        free(keep(malloc(i < 1000000 ? 478 : 480)));
        free(measured(NULL, 32));
    }
    report();
}

static void chains(void)
{
    for (int i = 0; i < 10000; i++) {
        void *block = NULL;
        for (size_t size = 16; size < 2000; size += size / 2)
            block = measured(block, size);
        free(block);
    }
    report();
}

NOINLINE static void *short_thread(void *arg)
{
    for (int i = 0; i < 10; i++)
        free(measured(NULL, 500));
    return arg;
}

static void threads(void)
{
    for (int i = 0; i < 6000; i++)
        join(start(short_thread, NULL));
    report();
}

static void callocs(void)
{
    for (int i = 0; i < 200000; i++, objects++, bytes += 200)
        free(keep(calloc(2, 100)));
    report();
}

static void small(void)
{
    for (int i = 0; i < 5000; i++)
        measured(NULL, 1 + (size_t)i % 3000);
    report();
}

/* Each comes after enough small blocks to keep the interval long. */
static void large(void)
{
    for (int i = 0; i < 200000; i++)
        free(i % 1000 ? keep(malloc(4000)) : measured(NULL, 512 << 10));
    report();
}

SITE(drip)
{
    leak(1, 100);
}

/* Busy at first, so that the interval is at its longest when the leak begins. */
static void quiet_daemon(void)
{
    for (int i = 0; i < 20000000; i++)
        free(keep(malloc(1000)));
    meet_test();
    for (;;) {
        drip();
        usleep(20000);
    }
}

NOINLINE static void branch(unsigned path, int depth)
{
    if (!depth) {
        free(measured(NULL, 1 << 20));
    } else if (path & 1) {
        branch(path >> 1, depth - 1);
        keep(&objects);
    } else {
        branch(path >> 1, depth - 1);
        keep(&bytes);
    }
}

static void new_stacks(void)
{
    for (unsigned i = 0; i < 100000; i++)
        branch(i * 2654435761U, 30);
    report();
}

SCENARIOS(SCENARIO(tiny), SCENARIO(mixed), SCENARIO(cycle), SCENARIO(chains), SCENARIO(threads),
          SCENARIO(callocs), SCENARIO(small), SCENARIO(large), SCENARIO(quiet_daemon),
          SCENARIO(new_stacks))
