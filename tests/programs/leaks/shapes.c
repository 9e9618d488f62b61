/* Memory that grows in many ways, over 2 seconds, with 20 snapshots. Usage: shapes SHAPE... */
#include "pace.h"

#include "../progress.h"
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

enum { STEPS = 2000, SNAPSHOTS = 20, SLOTS = 600 };

static void *slots[SLOTS], *owned[STEPS];

static NAMED void even_leak(int step)
{
    (void)step;
    keep(malloc(2000));
}

static NAMED void slow_leak(int step)
{
    (void)step;
    keep(malloc(500));
}

static NAMED void bursts(int step)
{
    for (int i = 0; step % 400 == 250 && i < 800; i++)
        keep(malloc(1000));
}

static NAMED void late_leak(int step)
{
    if (step >= STEPS * 6 / 10)
        keep(malloc(4000));
}

static NAMED void vector(int step)
{
    static char *items;
    static size_t capacity = 1500;
    if ((size_t)step * 4096 >= capacity)
        items = keep(realloc(items, capacity *= 2));
}

static NAMED void cache(int step)
{
    free(slots[step % SLOTS]);
    slots[step % SLOTS] = malloc(8000);
}

static NAMED void table(int step)
{
    for (int i = 0; !step && i < 1000; i++)
        keep(malloc(3000));
}

static NAMED void churn(int step)
{
    for (int i = 0; i < 10; i++)
        free(keep(malloc(1000 + step)));
}

static NAMED void trickle(int step)
{
    if (step % 50 == 0)
        keep(malloc(16));
}

static NAMED void freed_at_exit(int step)
{
    owned[step] = malloc(2000);
}

static NAMED void spike(int step)
{
    void *blocks[64];
    for (int i = 0; step == 1050 && i < 64; i++)
        blocks[i] = keep(malloc(1 << 20));
    for (int i = 0; step == 1050 && i < 64; i++)
        free(blocks[i]);
}

static NAMED void requests(int step)
{
    (void)step;
    for (int i = 0; i < 5; i++) {
        keep(malloc(24));
        COZ_PROGRESS_NAMED("request");
    }
}

static NAMED void mappings(int step)
{
    (void)step;
    memset(keep(mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), 1,
           16384);
}

static NAMED void shared_mappings(int step)
{
    (void)step;
    memset(keep(mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)), 1,
           16384);
}

/* Frees nearly all it allocates, but leaves a block on every page and never asks for that size
 * again. */
static NAMED void fragments(int step)
{
    static void *large[STEPS];
    if (step < STEPS * 3 / 4) {
        large[step] = memset(malloc(20000), 1, 20000);
        owned[step] = malloc(16);
    }
    for (int i = 0; step == STEPS * 3 / 4 && i < step; i++)
        free(large[i]);
}

static const struct {
    const char *name;
    void (*step)(int step);
} shapes[] = {
#define SHAPE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    SHAPE(even_leak), SHAPE(slow_leak), SHAPE(bursts),   SHAPE(late_leak), SHAPE(vector),
    SHAPE(cache),     SHAPE(table),     SHAPE(churn),    SHAPE(trickle),   SHAPE(freed_at_exit),
    SHAPE(spike),     SHAPE(requests),  SHAPE(mappings), SHAPE(fragments), SHAPE(shared_mappings),
};

static bool is_chosen(const char *name, char **words)
{
    while (*++words)
        if (strcmp(*words, name) == 0)
            return true;
    return false;
}

int main(int count, char **words)
{
    (void)count;
    void (*dump)(const char *) = dlsym(RTLD_DEFAULT, "HeapProfilerDump");
    for (int step = 0; step < STEPS; step++) {
        pace_until(step / 1000.0);
        for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
            if (is_chosen(shapes[i].name, words))
                shapes[i].step(step);
        if (dump && !is_chosen("no_snapshots", words) && (step + 1) % (STEPS / SNAPSHOTS) == 0)
            dump("test");
    }
    for (int step = 0; step < STEPS; step++)
        free(owned[step]);
    return 0;
}
