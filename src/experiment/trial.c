#include "experiment/trial.h"

#include <math.h>

#include "common/units.h"
#include "process/process.h"
#include "util/intern.h"

enum {
    WARM_UP_PARTS = 4, /* The warm-up lasts length / WARM_UP_PARTS. */
    LEAST_VISITS = 3,
    /* When delays take up most of the real time, the measurement goes on until virtual time reaches
     * length / STRETCH, or real time reaches length * STRETCH. */
    STRETCH = 4,
    STALL_PERIODS = 10,
    POLLS_PER_PERIOD = 200,
    SHORTEST_POLL = 200000,
    /* A visit that the tool saw late, having been preempted, would give a wrong start or end. */
    LATE_POLLS = 4,
    MOST_LATE_VISITS = 2,
};

#define LEAST_STALL NANOSECONDS_PER_SECOND

/* The running totals at the start or the end of a measurement. */
struct mark {
    uint64_t time, delay, paused;
    double selected_samples;
    struct core_times core_times;
    size_t point_count;
    struct point_mark {
        uint64_t begun, done;
        struct causal_overlap carriers, others;
        double in_flight_time;
    } points[CAUSAL_MAX_POINTS];
};

static void set_mark(struct monitor *monitor, causal_line line, struct mark *mark)
{
    const struct causal_region *region = monitor->region;
    *mark = (struct mark){.point_count = monitor_point_count(monitor)};
    mark->time = process_now();
    mark->delay = CAUSAL_LOAD(region->delay);
    mark->paused = CAUSAL_LOAD(region->paused);
    for (size_t i = 0; i < mark->point_count; i++) {
        const struct causal_point *point = &region->points[i];
        mark->points[i] =
            (struct point_mark){CAUSAL_LOAD(point->begun.count), CAUSAL_LOAD(point->done.count),
                                point->carriers, point->others, monitor->in_flight_time[i]};
    }
    monitor_drain(monitor);
    mark->selected_samples = monitor->table.lines.items[line - 1].count;
    mark->core_times = monitor->core_wait.total;
}

static uint64_t visits(const struct monitor *monitor, struct reference_point reference)
{
    return CAUSAL_LOAD(monitor->region->points[reference.index].done.count);
}

/* Returns just after a visit that brings the count to `least` or more. */
static enum trial_outcome await_visit(struct monitor *monitor, struct reference_point reference,
                                      uint64_t least)
{
    uint64_t poll = SHORTEST_POLL + reference.period / POLLS_PER_PERIOD;
    uint64_t seen = visits(monitor, reference), polled = process_now(), last_visit = polled;
    for (int late_visits = 0; monitor_wait(monitor, poll);) {
        uint64_t count = visits(monitor, reference), now = process_now();
        bool is_late = now - polled > LATE_POLLS * poll && count == seen + 1;
        if (count != seen && count >= least && (!is_late || late_visits++ == MOST_LATE_VISITS))
            return TRIAL_DONE;
        if (count != seen)
            last_visit = now;
        if (now - last_visit > LEAST_STALL + STALL_PERIODS * reference.period)
            return TRIAL_STALLED;
        seen = count;
        polled = now;
    }
    return TRIAL_STOPPED;
}

static bool is_long_enough(const struct monitor *monitor, const struct mark *start, uint64_t length)
{
    uint64_t real = process_now() - start->time;
    uint64_t delay = CAUSAL_LOAD(monitor->region->delay) - start->delay;
    return real >= delay + length / STRETCH || real >= length * STRETCH;
}

static enum trial_outcome measure(struct monitor *monitor, causal_line line,
                                  struct reference_point reference, uint64_t length,
                                  struct mark *start, struct mark *end)
{
    if (!monitor_wait(monitor, length / WARM_UP_PARTS))
        return TRIAL_STOPPED;
    enum trial_outcome outcome = await_visit(monitor, reference, 0);
    if (outcome != TRIAL_DONE)
        return outcome;
    set_mark(monitor, line, start);
    bool is_running = monitor_wait(monitor, length);
    while (is_running && !is_long_enough(monitor, start, length))
        is_running = monitor_wait(monitor, length / STRETCH);
    outcome = await_visit(monitor, reference, start->points[reference.index].done + LEAST_VISITS);
    if (outcome == TRIAL_DONE)
        set_mark(monitor, line, end);
    return outcome;
}

/* The mean number of operations that were in flight during the delays; NAN if there were none. */
static double in_flight_during(struct causal_overlap start, struct causal_overlap end)
{
    if (end.delay == start.delay)
        return NAN;
    return (double)(end.weighted - start.weighted) / (double)(end.delay - start.delay);
}

/* The mean over virtual time. Threads serve their delays at different moments, so those that carry
 * the operations tell best how much of the delay the operations met. */
static double mean_in_flight(const struct point_mark *start, const struct point_mark *end,
                             const struct coz_experiment *experiment)
{
    double met = in_flight_during(start->carriers, end->carriers);
    if (isnan(met))
        met = fmax(0, in_flight_during(start->others, end->others));
    double time = end->in_flight_time - start->in_flight_time - met * experiment->delay;
    return fmax(0, time) / fmax(1, experiment->duration);
}

static void record(const struct monitor *monitor, union causal_experiment plan,
                   const struct mark *start, const struct mark *end, struct coz_profile *profile)
{
    double delay = (double)(end->delay - start->delay);
    struct coz_experiment experiment = {
        .line = monitor->table.lines.items[plan.line - 1].line,
        .speedup = plan.percent / 100.0,
        .duration = fmax(1, (double)(end->time - start->time) - delay),
        .selected_samples = end->selected_samples - start->selected_samples,
        .first_reading = profile->readings.count,
        .reading_count = start->point_count,
        .delay = delay,
        .paused = (double)(end->paused - start->paused),
        .core_wait = core_wait_share(&monitor->core_wait, start->core_times),
    };
    for (size_t i = 0; i < start->point_count; i++) {
        const struct causal_point *point = &monitor->region->points[i];
        const struct point_mark *before = &start->points[i], *after = &end->points[i];
        vector_push(&profile->readings, {.point = intern_bytes(point->name, sizeof(point->name)),
                                         .is_latency = point->is_latency,
                                         .visits = (double)(after->done - before->done),
                                         .arrivals = (double)(after->begun - before->begun),
                                         .in_flight = mean_in_flight(before, after, &experiment)});
    }
    vector_push(&profile->experiments, experiment);
}

static void select_line(struct causal_region *region, union causal_experiment experiment)
{
    CAUSAL_STORE(region->experiment.bits, experiment.bits);
    CAUSAL_STORE(region->forgiven, CAUSAL_LOAD(region->delay));
}

enum trial_outcome trial_run(struct monitor *monitor, union causal_experiment experiment,
                             struct reference_point reference, uint64_t length,
                             struct coz_profile *profile)
{
    struct mark start, end;
    select_line(monitor->region, experiment);
    enum trial_outcome outcome = measure(monitor, experiment.line, reference, length, &start, &end);
    select_line(monitor->region, (union causal_experiment){0});
    if (outcome == TRIAL_DONE)
        record(monitor, experiment, &start, &end, profile);
    return outcome;
}
