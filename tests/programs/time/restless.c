/* Starts and stops profiles while threads come and go, sleep, load a library and fork. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heapsamp-profiler.h"
#include "spending.h"

enum { CREATORS = 4, NAP_MICROSECONDS = 300 };

SPENDER(spend)

static const char *library;
static volatile int is_over;

static void *live_briefly(void *unused)
{
    void *handle = dlopen(library, RTLD_NOW);
    CHECK(handle);
    usleep(NAP_MICROSECONDS);
    spend(MILLISECOND / 2);
    CHECK(dlclose(handle) == 0);
    return unused;
}

static void *create(void *unused)
{
    for (pthread_t thread; !is_over; pthread_join(thread, NULL))
        CHECK(pthread_create(&thread, NULL, live_briefly, NULL) == 0);
    return unused;
}

static void fork_briefly(void)
{
    pid_t child = fork();
    if (!child) {
        spend(MILLISECOND);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **words)
{
    CHECK(count == 3);
    library = words[1];
    pthread_t creators[CREATORS];
    for (int i = 0; i < CREATORS; i++)
        CHECK(pthread_create(&creators[i], NULL, create, NULL) == 0);
    for (long left = strtol(words[2], NULL, 10); left > 0; left--) {
        CHECK(ProfilerStart("cpu.prof"));
        spend(5 * MILLISECOND);
        CHECK(setgid(getgid()) == 0);
        ProfilerFlush();
        fork_briefly();
        ProfilerStop();
    }
    is_over = 1;
    for (int i = 0; i < CREATORS; i++)
        pthread_join(creators[i], NULL);
    FILE *timers = fopen("/proc/self/timers", "re");
    CHECK(!timers || fgetc(timers) == EOF);
    return 0;
}
