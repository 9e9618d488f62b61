/* CPU profiles from inside a program: the functions of gperftools' profiler.h. Link with
 * -lheapsamp. Include either this header or gperftools'. Any thread may call them. */
#ifndef HEAPSAMP_PROFILER_H
#define HEAPSAMP_PROFILER_H

#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ProfilerOptions {
    /* If set, a sample counts only when this returns nonzero. It runs in a signal handler, on the
     * thread that was sampled. */
    int (*filter_in_thread)(void *argument);
    void *filter_in_thread_arg;
};

struct ProfilerState {
    int enabled;
    time_t start_time;
    char profile_name[1024];
    int samples_gathered;
};

/* Start recording every thread. They return 0 if time is being recorded already, or if the file
 * cannot be written. `options` may be NULL. */
int ProfilerStart(const char *path);
int ProfilerStartWithOptions(const char *path, const struct ProfilerOptions *options);

/* Both write the whole file. The first also ends the recording, as the program's exit does. */
void ProfilerStop(void);
void ProfilerFlush(void);

int ProfilingIsEnabledForAllThreads(void);
void ProfilerGetCurrentState(struct ProfilerState *state);

/* Needed only on a thread that libc has started by itself, as for a SIGEV_THREAD timer. */
void ProfilerRegisterThread(void);

/* Stores up to `most` addresses, leaf first, after passing over `skipped`, and returns how many.
 * They start where the signal struck whose ucontext_t is `context`, or for NULL at the caller. */
int ProfilerGetStackTrace(void **addresses, int most, int skipped, const void *context);

/* These do nothing, as in gperftools. */
void ProfilerEnable(void);
void ProfilerDisable(void);

#ifdef __cplusplus
}
#endif

#endif
