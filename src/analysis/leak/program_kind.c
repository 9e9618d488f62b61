#include "analysis/leak/program_kind.h"

#include "analysis/leak/model.h"

/* What it costs a job to wait for something other than its work. */
#define TIME_SLICE 0.004  /* Seconds that a preempted thread waits for a processor. */
#define SLOW_DISK 20e6    /* Bytes a second. */
#define SHORT_BURST 0.001 /* Seconds of work between two waits. */

/* A stage of a pipeline reads a full buffer after each wait, and a service only a request. So more
 * than BULK_BYTES for each wait marks a job. */
enum { MANY_WAITS = 200, BULK_BYTES = 2048 };

/* A job waits too: for a processor, the disk and its children. */
static bool is_busy(const struct activity_record *activity)
{
    return activity->cpu + activity->queued + TIME_SLICE * (double)activity->preemptions +
               (double)activity->disk_bytes / SLOW_DISK >=
           (1 - LEAST_IDLE) * activity->age;
}

/* On an overloaded machine, the wait for a processor swallows a service's idle time. It still
 * blocks after every bit of work, and a job does not. */
static bool waits_for_work(const struct activity_record *activity)
{
    bool works_in_short_bursts = activity->queued > activity->cpu &&
                                 activity->waits >= MANY_WAITS &&
                                 activity->cpu < SHORT_BURST * (double)activity->waits &&
                                 activity->disk_bytes / BULK_BYTES < activity->waits;
    return (!is_busy(activity) || works_in_short_bursts) && activity->waits > FEW &&
           activity->pipe_bytes / BULK_BYTES < activity->waits;
}

/* A worker runs the same program as its parent, which outlives it and ends by itself. It is part of
 * that program's work, whether it exits or its parent ends it. */
static bool is_worker(const struct series *series)
{
    const struct series *parent = series->parent;
    return parent && series->program && parent->program == series->program &&
           series_has_ended(series) && series_ending(parent, NULL) == ENDING_EXIT &&
           !parent->was_signalled && parent->last.activity.cpu &&
           parent->start_time + parent->points.items->taken + LEAST_SECONDS >
               series->start_time + series->last.elapsed &&
           parent->last.activity.age > MOST * (series->last.elapsed - series->last.forked);
}

enum program_kind program_kind_of(const struct series *series)
{
    const struct snapshot *last = &series->last;
    if (last->version && series_has_ended(series) && !last->sampling.is_attached &&
        last->elapsed - last->forked < LEAST_SECONDS)
        return PROGRAM_JOB;
    const struct activity_record *of_parent =
        is_worker(series) ? &series->parent->last.activity : NULL;
    if (last->activity.listens || (of_parent && of_parent->listens && last->forked))
        return PROGRAM_LISTENS;
    if (series->progress_names.count)
        return PROGRAM_MARKS_PROGRESS;
    if (!series_has_ended(series))
        return PROGRAM_STILL_RUNS;
    if (of_parent && is_busy(of_parent))
        return PROGRAM_JOB;
    bool was_stopped = series->was_signalled || series_ending(series, NULL) > ENDING_EXIT;
    if (was_stopped && !(of_parent && last->activity.cpu))
        return PROGRAM_WAS_STOPPED;
    if (!last->activity.cpu)
        return PROGRAM_UNKNOWN;
    return waits_for_work(&last->activity) ? PROGRAM_WAITS : PROGRAM_JOB;
}
