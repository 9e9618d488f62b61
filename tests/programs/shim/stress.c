/* For ThreadSanitizer: threads record blocks from ever-new stacks and free one another's, while
 * snapshots are taken and recording stops and starts. In the end nothing is live. */
#include "heapsamp.h"
#include "scenario.h"
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { THREADS = 6, SLOTS = 512, ROUNDS = 15000 };

static char space[THREADS][ROUNDS][8];
static void *slots[SLOTS];
static int finished;
static long (*real_syscall)(long, ...);

/* The sanitizer has to see the shim's mappings, or it takes a reused address for a race. */
long syscall(long number, ...)
{
    long word[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        word[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_mmap)
        return (long)mmap((void *)word[0], (size_t)word[1], (int)word[2], (int)word[3],
                          (int)word[4], word[5]);
    if (number == SYS_munmap)
        return munmap((void *)word[0], (size_t)word[1]);
    return real_syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

static void find_syscall(void)
{
    real_syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
}
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = find_syscall;

NOINLINE static void record(void *block, size_t size, unsigned path, int depth)
{
    if (!depth) {
        heapsamp_record_alloc(block, size);
    } else if (path & 1) {
        record(block, size, path >> 1, depth - 1);
        keep(slots);
    } else {
        record(block, size, path >> 1, depth - 1);
        keep(space);
    }
}

static void *work(void *number)
{
    unsigned seed = (unsigned)(size_t)number;
    for (int i = 0; i < ROUNDS; i++) {
        void *block = space[(size_t)number][i];
        /* The large blocks are recorded at any interval. */
        const size_t size = i % 16 ? 8 + (size_t)rand_r(&seed) % 1000 : 512 << 10;
        record(block, size, (unsigned)rand_r(&seed), 12);
        heapsamp_record_free(
            __atomic_exchange_n(&slots[rand_r(&seed) % SLOTS], block, __ATOMIC_ACQ_REL));
    }
    __atomic_fetch_add(&finished, 1, __ATOMIC_RELAXED);
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    HeapProfilerStart("heap");
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = start(work, (void *)i);
    for (int turn = 0; turn < 8 && __atomic_load_n(&finished, __ATOMIC_RELAXED) < THREADS; turn++) {
        HeapProfilerDump("stress");
        free(GetHeapProfile());
        if (turn == 2) {
            HeapProfilerStop();
            HeapProfilerStart("heap");
        }
    }
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    for (int i = 0; i < SLOTS; i++)
        heapsamp_record_free(slots[i]);
    return 0;
}
