/* Threads that check their own results, registers and errno until SIGTERM comes. The first argument
 * is "sleeper", for a fifth thread that waits, or "alone". The second may be a library for them to
 * load and unload. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (puts("wrong: " #condition), fflush(stdout), _exit(1)))

enum { WORKERS = 4, SLOTS = 64 };

static volatile sig_atomic_t must_stop;
static const char *library;

static void on_term(int number)
{
    (void)number;
    must_stop = 1;
}

static void use_library(void)
{
    void *handle = dlopen(library, RTLD_NOW);
    CHECK(handle);
    free(((void *(*)(size_t))dlsym(handle, "plugin_allocate"))(100));
    CHECK(dlclose(handle) == 0);
}

static void *work(void *seed)
{
    unsigned char *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    unsigned long state = (unsigned long)seed, count = 0;
    double real_count = 0; /* It lives in a vector register. */
    while (!must_stop) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        size_t slot = state >> 58, size = (state >> 40) % 3000 + 1;
        CHECK(!blocks[slot] || (blocks[slot][0] == slot && blocks[slot][sizes[slot] - 1] == slot));
        if (state >> 32 & 3) {
            free(blocks[slot]);
            blocks[slot] = malloc(size);
        } else {
            blocks[slot] = realloc(blocks[slot], size);
        }
        blocks[slot][0] = blocks[slot][size - 1] = (unsigned char)slot;
        sizes[slot] = size;
        *(volatile int *)&errno = (int)slot;
        for (int i = 0; i < 8; i++)
            real_count += 1, count++;
        CHECK(*(volatile int *)&errno == (int)slot && real_count == (double)count);
        if (library && count % 65536 == 0)
            use_library();
    }
    return NULL;
}

int main(int count, char **words)
{
    const int is_alone = strcmp(words[1], "alone") == 0;
    library = count > 2 ? words[2] : NULL;
    signal(SIGTERM, on_term);
    pthread_t threads[WORKERS];
    for (long i = is_alone; i < WORKERS; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    puts("ready");
    fflush(stdout);
    if (is_alone)
        work(NULL);
    while (!must_stop) {
        errno = EDOM;
        CHECK((usleep(200000) == 0 && errno == EDOM) || must_stop);
    }
    for (int i = is_alone; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    puts("right");
    return 0;
}
