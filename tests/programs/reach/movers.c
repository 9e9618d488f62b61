/* movers HOW: moves the only pointers to its blocks flat out, and loses none, until its input ends.
 * Only `planted` blocks are lost, so that every scan has to make all its passes. */
#include "../shim/scenario.h"

#include <malloc.h>
#include <stdint.h>

enum { COUNT = 20000, BATCH = 500, THREADS = 2, PLANTED = 100, PLANTED_SIZE = 1000 };

struct node {
    struct node *volatile next;
    char text[40];
};

typedef struct node *volatile slot;
static slot near[COUNT];
static slot *volatile far;
static size_t far_count = COUNT;
static void (*step)(size_t thread);

static size_t pick(size_t count)
{
    static __thread uint64_t state = 88172645463325252;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state % count;
}

/* Each thread has its own half of the slots. */
static void hop(size_t thread)
{
    size_t first = (pick(COUNT / BATCH / THREADS) * THREADS + thread) * BATCH;
    slot *from = near[first] ? near : far, *to = near[first] ? far : near;
    for (size_t i = first; i < first + BATCH; i++) {
        to[i] = from[i];
        from[i] = NULL;
    }
}

static void shuffle(size_t thread)
{
    slot *a = &near[pick(COUNT / THREADS) * THREADS + thread],
         *b = &far[pick(COUNT / THREADS) * THREADS + thread];
    struct node *held = *a;
    *a = *b;
    *b = held;
}

static void rehash(size_t thread)
{
    (void)thread;
    size_t count = COUNT / 8 + pick(COUNT / 8);
    slot *fresh = calloc(count, sizeof(void *)), *old = far;
    for (size_t i = 0; i < far_count; i++) {
        for (struct node *node; (node = old[i]);) {
            old[i] = node->next;
            slot *bucket = &fresh[pick(count)];
            node->next = *bucket;
            *bucket = node;
        }
    }
    far = fresh;
    far_count = count;
    free((void *)old);
}

static void resize(size_t thread)
{
    (void)thread;
    void *obstacle = keep(malloc(COUNT * sizeof(void *)));
    far = realloc((void *)far, COUNT * sizeof(void *) * (1 + pick(5)));
    free(obstacle);
}

static void *work(void *thread)
{
    while (step)
        step((size_t)thread);
    return NULL;
}

SITE(planted)
{
    leak(PLANTED, PLANTED_SIZE);
}

static void run(void (*chosen)(size_t), size_t threads)
{
    step = chosen;
    planted();
    far = calloc(COUNT, sizeof(void *));
    for (size_t i = 0; i < COUNT; i++)
        (threads > 1 ? near : far)[i] = calloc(1, sizeof(struct node));
    for (size_t i = 0; i < threads; i++)
        start(work, (void *)i);
    meet_test();
}

/* clang-format off */
static void hopping(void) { run(hop, THREADS); }
static void shuffling(void) { run(shuffle, THREADS); }
static void rehashing(void) { run(rehash, 1); }
static void copying(void) { mallopt(M_MMAP_MAX, 0); run(resize, 1); }
static void remapping(void) { mallopt(M_MMAP_THRESHOLD, 65536); run(resize, 1); }
/* clang-format on */

SCENARIOS(SCENARIO(hopping), SCENARIO(shuffling), SCENARIO(rehashing), SCENARIO(copying),
          SCENARIO(remapping))
