/* linked_heap MEGABYTES BLOCK_SIZE [LOST]: holds that much in a tree, and loses LOST more blocks. A
 * thread maps and touches pages all the while. For each line of input, it prints the longest that
 * this thread has stalled since, in nanoseconds. Waiting for a processor does not count. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct node {
    struct node *children[2];
};

static struct node *volatile root;

static struct node *grow(size_t count, size_t size)
{
    if (!count)
        return NULL;
    struct node *node = memset(malloc(size), 1, size);
    node->children[0] = grow(count / 2, size);
    node->children[1] = grow(count - 1 - count / 2, size);
    return node;
}

static long longest_stall;

static long time_without_queueing(int schedstat)
{
    struct timespec now;
    long queued[2];
    do {
        for (int i = 0; i < 2; i++) {
            char text[96] = "";
            const char *second =
                pread(schedstat, text, sizeof text - 1, 0) > 0 ? strchr(text, ' ') : NULL;
            queued[i] = second ? strtol(second, NULL, 10) : 0;
            if (!i)
                clock_gettime(CLOCK_MONOTONIC, &now);
        }
    } while (queued[0] != queued[1]);
    return now.tv_sec * 1000000000 + now.tv_nsec - queued[0];
}

static void *work(void *unused)
{
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    for (char *page = NULL; page != MAP_FAILED; usleep(200)) {
        long began = time_without_queueing(schedstat);
        page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                    -1, 0);
        munmap(page, 4096);
        long stall = time_without_queueing(schedstat) - began;
        if (stall > __atomic_load_n(&longest_stall, __ATOMIC_RELAXED))
            __atomic_store_n(&longest_stall, stall, __ATOMIC_RELAXED);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc < 3)
        return 2;
    size_t size = strtoul(argv[2], NULL, 10);
    for (long lost = argc > 3 ? strtol(argv[3], NULL, 10) : 0; lost > 0; lost--)
        root = grow(1, size);
    root = grow(strtoul(argv[1], NULL, 10) * 1000000 / size, size);
    if (pthread_create(&thread, NULL, work, NULL) != 0)
        return 2;
    do {
        printf("%ld\n", __atomic_exchange_n(&longest_stall, 0, __ATOMIC_RELAXED));
        fflush(stdout);
    } while (getchar() != EOF);
    /* The scan at exit is not what is measured. */
    execlp("true", "true", NULL);
}
