/* Allocation-bound worst case: each thread replaces random slots of a 4096-entry
 * working set with blocks of 16..512 bytes, from 64 distinct stacks about 12 frames deep.
 * usage: churn [pairs per thread] [threads] */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { SLOTS = 4096, BATCH = 64 };
typedef struct {
    uint64_t rng;
    char *slot[SLOTS];
} worker;
static long pairs = 10000000;

static uint64_t next(worker *w)
{
    w->rng ^= w->rng << 13;
    w->rng ^= w->rng >> 7;
    w->rng ^= w->rng << 17;
    return w->rng;
}
__attribute__((noinline)) static void replace_batch(worker *w)
{
    for (int i = 0; i < BATCH; i++) {
        uint64_t r = next(w);
        char **slot = &w->slot[r % SLOTS];
        free(*slot);
        *slot = malloc(16 + (r >> 32) % 497);
        **slot = 1;
    }
}
static void descend(worker *w, unsigned path, int depth);
__attribute__((noinline)) static void left(worker *w, unsigned p, int d)
{
    descend(w, p, d);
    __asm__ volatile("nop");
}
__attribute__((noinline)) static void right(worker *w, unsigned p, int d)
{
    descend(w, p, d);
    __asm__ volatile("nop; nop");
}
__attribute__((noinline)) static void descend(worker *w, unsigned path, int depth)
{
    if (depth == 0)
        replace_batch(w);
    else if (path & 1)
        left(w, path >> 1, depth - 1);
    else
        right(w, path >> 1, depth - 1);
    __asm__ volatile("");
}
static void *run(void *seed)
{
    worker *w = calloc(1, sizeof *w);
    w->rng = 0x9e3779b97f4a7c15u + (uintptr_t)seed;
    for (long i = 0; i < pairs / BATCH; i++)
        descend(w, (unsigned)next(w), 6);
    for (int i = 0; i < SLOTS; i++)
        free(w->slot[i]);
    free(w);
    return NULL;
}
int main(int argc, char **argv)
{
    if (argc > 1)
        pairs = atol(argv[1]);
    int threads = argc > 2 ? atoi(argv[2]) : 1;
    pthread_t id[256];
    for (long i = 0; i < threads && i < 256; i++)
        pthread_create(&id[i], NULL, run, (void *)i);
    for (int i = 0; i < threads && i < 256; i++)
        pthread_join(id[i], NULL);
    return 0;
}
