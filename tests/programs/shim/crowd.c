/* Threads whose sums are known exactly, after enough turns at the table lock to start batches. */
#include "scenario.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

enum { THREADS = 4, ROUNDS = 40000, SLOTS = 1024, TURNS = 100, PILE = 500, PILE_SIZE = 4000 };

static pthread_barrier_t barrier;
static void *slots[SLOTS];

static void meet(void)
{
    pthread_barrier_wait(&barrier);
}

SITE(take_turns)
{
    for (int i = 0; i < TURNS; i++) {
        free(keep(malloc(1)));
        meet();
    }
}

/* Most blocks are freed by another thread than made them. */
SITE(swap_blocks)
{
    for (unsigned i = 0, slot = (unsigned)pthread_self() >> 12; i < ROUNDS; i++) {
        slot = slot * 1103515245 + 12345;
        void *block = i % 8 ? malloc(100) : realloc(keep(malloc(30)), 100);
        free(__atomic_exchange_n(&slots[(slot >> 16) % SLOTS], block, __ATOMIC_ACQ_REL));
    }
}

NOINLINE static void pile_up(void **pile)
{
    for (int i = 0; i < PILE; i++)
        pile[i] = keep(malloc(PILE_SIZE));
}

static void clear(void **pile)
{
    for (int i = 0; i < PILE; i++)
        free(pile[i]);
}

static void run_threads(void *(*body)(void *), void (*meanwhile)(void))
{
    pthread_t threads[THREADS];
    CHECK(pthread_barrier_init(&barrier, NULL, THREADS) == 0);
    for (intptr_t i = 0; i < THREADS; i++)
        threads[i] = start(body, (void *)i);
    if (meanwhile)
        meanwhile();
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
}

static void *swapper(void *unused)
{
    take_turns();
    swap_blocks();
    return unused;
}

static void swap(void)
{
    run_threads(swapper, NULL);
}

/* One pile at a time, except that threads 0 and 1 once hold theirs together. */
static void *piler(void *number)
{
    void *pile[PILE];
    take_turns();
    for (intptr_t turn = 0; turn <= 5 * THREADS; turn++) {
        bool is_mine =
            turn == 5 * THREADS ? (intptr_t)number < 2 : turn % THREADS == (intptr_t)number;
        if (is_mine)
            pile_up(pile);
        meet();
        if (is_mine)
            clear(pile);
        meet();
    }
    return NULL;
}

static void piles(void)
{
    run_threads(piler, NULL);
}

/* Each child frees the blocks that it finds, so none may be left on its books twice over. */
static void fork_children(void)
{
    for (int i = 0; i < 20; i++) {
        usleep(1000);
        pid_t child = fork();
        if (child == 0) {
            for (int slot = 0; slot < SLOTS; slot++)
                free(slots[slot]);
            _exit(0);
        }
        reap(child);
        ((void (*)(const char *))dlsym(RTLD_DEFAULT, "HeapProfilerDump"))(NULL);
    }
}

static void forks(void)
{
    run_threads(swapper, fork_children);
}

SCENARIOS(SCENARIO(swap), SCENARIO(piles), SCENARIO(forks))
