#include "analysis/leak/timeline.h"

#include <math.h>

#include "analysis/leak/model.h"

/* Whether all that the program did between two points was to free. */
static bool only_frees(const struct series_point *from, const struct series_point *to)
{
    return (double)(to->allocated_bytes - from->allocated_bytes) <
           SOME * (double)(from->live_bytes - to->live_bytes);
}

/* The first point that may belong to the teardown. That is taken to cover the last LEAST_PAUSE of
 * the run, all that follows a request to stop, and before those any stretch in which the program
 * only frees and the heap goes on falling. */
static size_t find_first_closing(const struct series *series)
{
    const struct series_point *points = series->points.items;
    size_t first = series->points.count - 1;
    double length = points[first].elapsed;
    if (!first || !series_has_ended(series))
        return first;
    double asked = series->signal_elapsed > MOST * length ? series->signal_elapsed : length;
    do
        first--;
    while (first && (points[first].elapsed > fmin(asked, (1 - LEAST_PAUSE) * length) ||
                     (points[first].elapsed > (1 - WARM_UP) * length && series->has_allocated &&
                      only_frees(&points[first - 1], &points[first]) &&
                      points[first + 1].live_bytes < points[first].live_bytes)));
    return first;
}

/* The knee of the load's curve, if the pace after it is under half of that before. */
static size_t find_quiet(const struct timeline *timeline)
{
    const double *time = timeline->time, *load = timeline->load;
    size_t last = timeline->end, knee = 0;
    for (size_t i = 1; i < last; i++)
        if ((load[i] - load[knee]) * time[last] > (time[i] - time[knee]) * load[last])
            knee = i;
    bool has_fallen =
        (load[last] - load[knee]) * time[knee] < MOST * load[knee] * (time[last] - time[knee]);
    return has_fallen ? knee : 0;
}

struct timeline timeline_of(const struct series *series)
{
    const struct series_point *points = series->points.items;
    size_t count = series->points.count;
    double *columns = memory_zeroed(5 * count, sizeof(*columns));
    double *live = columns + 3 * count, *anonymous = columns + 4 * count;
    struct timeline timeline = {series, columns, columns + count, columns + 2 * count,
                                .first_closing = find_first_closing(series)};
    for (size_t i = 0; i < count; i++) {
        timeline.time[i] = points[i].elapsed;
        live[i] = (double)points[i].live_bytes;
        anonymous[i] = (double)points[i].memory.anonymous;
        timeline.load[i] = (double)points[i].allocated_bytes;
        timeline.work[i] = timeline.load[i] - live[i];
        if (series->progress_names.count)
            timeline.work[i] = timeline.load[i] =
                points[i].progress_count ? (double)points[i].progress[0] : 0;
    }
    timeline.end = timeline_end_of(&timeline, live);
    timeline.mapped_end = timeline_end_of(&timeline, anonymous);
    timeline.quiet = find_quiet(&timeline);
    /* Where little is freed, the bytes freed say nothing about the load. */
    if (!series->progress_names.count && MOST * timeline.work[timeline.end] <= live[timeline.end])
        timeline.work = NULL;
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->time);
}

size_t timeline_end_of(const struct timeline *timeline, const double *live)
{
    size_t end = timeline->series->points.count - 1, first = timeline->first_closing;
    double top = 0;
    for (size_t i = first; i <= end; i++)
        top = fmax(top, live[i]);
    while (live[end] < MOST * top)
        end--;
    for (size_t i = end; i > first && live[i - 1] >= live[i]; i--)
        end = live[i - 1] > live[end] ? i - 1 : end;
    return end;
}

double timeline_sample_weight(const struct timeline *timeline)
{
    const struct series *series = timeline->series;
    const struct series_point *points = series->points.items,
                              *last = &points[series->points.count - 1];
    double sum = 0, bytes = 0;
    for (const struct series_point *point = points + 1; point <= last; point++) {
        double added = fmax(0, (double)point->allocated_bytes - (double)point[-1].allocated_bytes);
        sum += added * fmax((double)point->present_interval, (double)point[-1].present_interval);
        bytes += added;
    }
    return bytes > 0 && series->points.count >= FEW ? sum / bytes : (double)last->interval;
}
