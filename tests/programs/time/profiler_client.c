/* Written for gperftools' profiler.h. It prints what it spent under each profile. */
#include <gperftools/profiler.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "spending.h"

SPENDER(outside)
SPENDER(first)
SPENDER(earlier_thread)
SPENDER(chosen)

static const int64_t TIME = 200 * MILLISECOND;
static __thread int is_chosen;
static sem_t go;

static void *wait_and_spend(void *unused)
{
    sem_wait(&go);
    report("earlier_thread", earlier_thread(TIME));
    sem_wait(&go);
    return unused;
}

static void *spend_if_chosen(void *unused)
{
    ProfilerRegisterThread();
    is_chosen = 1;
    report("chosen", chosen(TIME));
    return unused;
}

static int choose(void *argument)
{
    return argument == &go && is_chosen;
}

NAMED void check_stack_trace(void)
{
    void *frames[2];
    CHECK(ProfilerGetStackTrace(frames, 2, 0, NULL) == 2 &&
          frames[1] == __builtin_return_address(0));
    CHECK(ProfilerGetStackTrace(frames, 1, 1, NULL) == 1 &&
          frames[0] == __builtin_return_address(0));
}

int main(void)
{
    pthread_t earlier, later;
    struct ProfilerState state;
    struct stat status;
    sem_init(&go, 0, 0);
    pthread_create(&earlier, NULL, wait_and_spend, NULL);
    ProfilerStop();
    ProfilerFlush();
    check_stack_trace();
    outside(TIME / 4);
    CHECK(!ProfilerStart("missing/folder.prof") && !ProfilingIsEnabledForAllThreads());

    CHECK(ProfilerStart("first.prof") && !ProfilerStart("refused.prof"));
    ProfilerDisable();
    ProfilerEnable();
    sem_post(&go);
    report("first", first(TIME));
    ProfilerFlush();
    CHECK(stat("first.prof", &status) == 0 && status.st_size > 64);
    ProfilerGetCurrentState(&state);
    CHECK(state.enabled && strcmp(state.profile_name, "first.prof") == 0);
    CHECK(state.samples_gathered > 0 && labs(time(NULL) - state.start_time) < 100);
    sem_post(&go);
    pthread_join(earlier, NULL);
    ProfilerStop();
    ProfilerGetCurrentState(&state);
    CHECK(!state.enabled && !state.profile_name[0] && !state.samples_gathered);
    outside(TIME / 4);

    CHECK(ProfilerStartWithOptions("second.prof", &(struct ProfilerOptions){choose, &go}));
    CHECK(chdir("/") == 0);
    pthread_create(&later, NULL, spend_if_chosen, NULL);
    outside(TIME / 4);
    pthread_join(later, NULL);
    return 0;
}
