#include "analysis/leak/program_kind.h"

#define LEAST_IDLE_SHARE 0.1 /* Of its life. */
#define TIME_SLICE 0.004     /* Seconds that a preempted thread waits for a processor. */
#define SLOW_DISK 20e6       /* Bytes a second. */
#define SHORT_TURN 0.001     /* Seconds of work between two waits. */

enum {
    LEAST_WAITS = 5,
    MANY_WAITS = 200,
    BULK_BYTES =
        2048, /* For each wait: a pipeline passes on full buffers, and a client requests. */
};

/* On an overloaded machine, the wait for a processor swallows a service's idle time. It still
 * blocks after every bit of work, and a job does not. */
static bool works_in_short_turns(const struct activity_record *activity)
{
    return activity->queued > activity->cpu && activity->waits >= MANY_WAITS &&
           activity->cpu < SHORT_TURN * (double)activity->waits &&
           activity->disk_bytes / BULK_BYTES < activity->waits;
}

/* A job waits too: for a processor, the disk, its children and its neighbours in a pipeline. */
static bool waits_for_work(const struct activity_record *activity)
{
    double busy = activity->cpu + activity->queued + TIME_SLICE * (double)activity->preemptions +
                  (double)activity->disk_bytes / SLOW_DISK;
    return (busy < (1 - LEAST_IDLE_SHARE) * activity->age || works_in_short_turns(activity)) &&
           activity->waits >= LEAST_WAITS && activity->pipe_bytes / BULK_BYTES < activity->waits;
}

enum program_kind program_kind_of(const struct series *series)
{
    const struct snapshot *last = &series->last;
    if (series->was_signalled || (last->trigger && strcmp(last->trigger, "killed") == 0))
        return PROGRAM_WAS_STOPPED;
    if (!series_ends_at_exit(series))
        return PROGRAM_STILL_RUNS;
    if (last->activity.listens)
        return PROGRAM_LISTENS;
    if (series->progress_names.count)
        return PROGRAM_MARKS_PROGRESS;
    if (!last->activity.cpu)
        return PROGRAM_UNKNOWN;
    return waits_for_work(&last->activity) ? PROGRAM_WAITS : PROGRAM_JOB;
}
