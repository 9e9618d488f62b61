/* Two threads whose slowest line is not always the one that matters.
 *
 * usage: bottlenecks SHAPE SECONDS SCALE [FIRST SECOND]
 *
 * SCALE is the length of a unit of work in microseconds. FIRST and SECOND are real speed-ups in
 * percent, of the shape's two marked lines. With them, the program takes turns with and without the
 * speed-ups, and prints the share of time that they saved. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../../programs/progress.h"

/* A macro, so that the whole loop is one source line. Each step waits for a multiplication, which
 * leaves the core's other hardware thread nearly all of its speed. */
#define WORK(steps)                                                                                \
    for (unsigned long left_ = (steps), value_ = 1; left_; left_--) {                              \
        value_ *= value_ | 3;                                                                      \
        value_ *= value_ | 5;                                                                      \
        __asm__ volatile("" : "+r"(value_));                                                       \
    }

enum { FIRST, SECOND, QUEUE_SIZE = 4, BLOCKS = 64, BLOCK_SIZE = 2000 };

static double steps_per_unit;
static int percents[2];
static bool is_sped_up;
static unsigned long visits;

static unsigned long steps(double units, int line)
{
    int percent = __atomic_load_n(&is_sped_up, __ATOMIC_RELAXED) ? percents[line] : 0;
    return (unsigned long)(units * steps_per_unit * (100 - percent) / 100);
}

static void progress(void)
{
    __atomic_add_fetch(&visits, 1, __ATOMIC_RELAXED);
    COZ_PROGRESS_NAMED("work");
}

static int queued;
static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void *meet_at_barrier(void *is_second)
{
    for (;;) {
        if (is_second) {
            WORK(steps(8, SECOND)) /* barrier second */
        } else {
            WORK(steps(10, FIRST)) /* barrier first */
        }
        if (pthread_barrier_wait(&barrier))
            progress();
    }
}

static void *contend_for_mutex(void *is_second)
{
    (void)is_second;
    for (;;) {
        pthread_mutex_lock(&mutex);
        WORK(steps(10, FIRST)) /* mutex first */
        pthread_mutex_unlock(&mutex);
        WORK(steps(5, SECOND)) /* mutex second */
        progress();
    }
}

static void change_queue(int change)
{
    pthread_mutex_lock(&mutex);
    while (queued + change < 0 || queued + change > QUEUE_SIZE)
        pthread_cond_wait(&changed, &mutex);
    queued += change;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&changed);
}

static void *pass_through_queue(void *is_producer)
{
    while (is_producer) {
        WORK(steps(7, SECOND)) /* queue second */
        change_queue(1);
    }
    for (;;) {
        change_queue(-1);
        WORK(steps(10, FIRST)) /* queue first */
        progress();
    }
}

static __attribute__((noinline)) void free_all(void *volatile *blocks)
{
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

/* The second thread allocates more, but the first is the one that is waited for. A real speed-up
 * leaves allocations out, as an arena would. */
static void *allocate_before_barrier(void *is_second)
{
    void *volatile blocks[BLOCKS];
    for (;;) {
        for (unsigned long n = steps(is_second ? 4 : 3, !!is_second) / 1000; n; n--) {
            for (int i = 0; i < BLOCKS && is_second; i++)
                blocks[i] = malloc(BLOCK_SIZE); /* churn second */
            for (int i = 0; i < BLOCKS && !is_second; i++)
                blocks[i] = calloc(BLOCK_SIZE / 100, 1); /* churn first */
            free_all(blocks);
        }
        WORK(is_second ? 0 : (unsigned long)(10 * steps_per_unit))
        if (pthread_barrier_wait(&barrier))
            progress();
    }
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct mark {
    double time, visits;
};

static struct mark next_visit(void)
{
    unsigned long seen = __atomic_load_n(&visits, __ATOMIC_RELAXED), count;
    while ((count = __atomic_load_n(&visits, __ATOMIC_RELAXED)) == seen)
        usleep(200);
    return (struct mark){seconds_on(CLOCK_MONOTONIC), (double)count};
}

static void compare_real_speeds(double seconds)
{
    struct mark sums[2] = {{0}};
    double end = seconds_on(CLOCK_MONOTONIC) + seconds;
    for (int turn = 0; turn % 2 || seconds_on(CLOCK_MONOTONIC) < end; turn++) {
        __atomic_store_n(&is_sped_up, turn % 2, __ATOMIC_RELAXED);
        usleep(50000);
        struct mark start = next_visit();
        usleep(200000);
        struct mark stop = next_visit();
        sums[turn % 2].time += stop.time - start.time;
        sums[turn % 2].visits += stop.visits - start.visits;
    }
    printf("%.4f\n", 1 - sums[1].time / sums[1].visits / (sums[0].time / sums[0].visits));
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void *(*run)(void *);
    } shapes[] = {{"barrier", meet_at_barrier},
                  {"mutex", contend_for_mutex},
                  {"queue", pass_through_queue},
                  {"churn", allocate_before_barrier}};
    if (count != 4 && count != 6)
        return 2;
    /* A step is eight cycles, at a nominal 3 GHz. Calibration would differ from run to run. */
    steps_per_unit = 375 * atof(words[3]);
    for (int i = 4; i < count; i++)
        percents[i - 4] = atoi(words[i]);
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        pthread_t thread;
        for (int second = 0; second < 2 && strcmp(words[1], shapes[i].name) == 0; second++)
            pthread_create(&thread, NULL, shapes[i].run, second ? &thread : NULL);
    }
    if (count == 6)
        compare_real_speeds(atof(words[2]));
    else
        usleep((useconds_t)(atof(words[2]) * 1e6));
    return 0;
}
