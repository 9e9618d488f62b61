#include "analysis/leak/timeline.h"

#include <math.h>

#define CLOSING_SHARE 0.12   /* Of the run: how long a teardown may take. */
#define LONGEST_IDLE_END 0.4 /* With more, the work was a start-up. */
#define IDLE_SHARE 0.005     /* Of the allocations after the first third. */
#define INTACT_SHARE 0.9     /* Of the bytes, before the teardown has got to them. */
enum { LEAST_BUSY_POINTS = 4 };

static bool has_progressed(const struct series_point *from, const struct series_point *to)
{
    for (size_t i = 0; i < to->progress_count; i++)
        if (i >= from->progress_count || to->progress[i] > from->progress[i])
            return true;
    return false;
}

/* A load test ends with a server that sits idle, which says nothing about what it does at work. */
static size_t find_last_busy(const struct series *series)
{
    const struct series_point *points = series->points.items;
    size_t last = series->points.count - 1, warm = 0;
    if (!series->has_allocated || last < LEAST_BUSY_POINTS)
        return last;
    last -= series_ends_at_exit(series);
    double length = points[last].elapsed - points[0].elapsed;
    while (warm < last && points[warm].elapsed - points[0].elapsed < length / 3)
        warm++;
    double total = (double)points[last].allocated_bytes;
    double trickle = IDLE_SHARE * (total - (double)points[warm].allocated_bytes);
    size_t busy = last;
    while (busy > warm && total - (double)points[busy - 1].allocated_bytes < trickle)
        busy--;
    bool is_idle = busy < last && busy + 1 >= LEAST_BUSY_POINTS &&
                   points[last].elapsed - points[busy].elapsed < LONGEST_IDLE_END * length &&
                   !has_progressed(&points[busy], &points[last]);
    return is_idle ? busy : series->points.count - 1;
}

static double *work_of(const struct series *series, const struct series_point *end)
{
    /* Where little is freed, the bytes freed say nothing about the load. */
    if (!series->progress_names.count && end->allocated_bytes / 3 <= end->live_bytes)
        return NULL;
    double *work = memory_zeroed(series->points.count, sizeof(*work));
    for (size_t i = 0; i < series->points.count; i++) {
        const struct series_point *point = &series->points.items[i];
        if (!series->progress_names.count)
            work[i] = (double)point->allocated_bytes - (double)point->live_bytes;
        else if (point->progress_count)
            work[i] = (double)point->progress[0];
    }
    return work;
}

struct timeline timeline_of(const struct series *series)
{
    size_t count = series->points.count;
    struct timeline timeline = {series, memory_zeroed(count, sizeof(double)),
                                .first_closing = count - 1, .last_busy = find_last_busy(series)};
    double *live = memory_zeroed(count, sizeof(*live));
    for (size_t i = 0; i < count; i++) {
        timeline.time[i] = series->points.items[i].elapsed;
        live[i] = (double)series->points.items[i].live_bytes;
    }
    if (count > 1 && series_ends_at_exit(series)) {
        do
            timeline.first_closing--;
        while (timeline.first_closing && timeline.time[timeline.first_closing] >
                                             (1 - CLOSING_SHARE) * timeline.time[count - 1]);
    }
    timeline.end = timeline_end_of(&timeline, live);
    timeline.work = work_of(series, &series->points.items[timeline.end]);
    free(live);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->time);
    free(timeline->work);
}

size_t timeline_end_of(const struct timeline *timeline, const double *live)
{
    size_t end = timeline->series->points.count - 1;
    double top = 0;
    for (size_t i = timeline->first_closing; i <= end; i++)
        top = fmax(top, live[i]);
    if (end > timeline->first_closing && live[end] >= top / 2)
        return live[end] < live[end - 1] ? end - 1 : end;
    while (live[end] < INTACT_SHARE * top)
        end--;
    return end;
}

double timeline_sample_weight(const struct timeline *timeline)
{
    const struct series *series = timeline->series;
    const struct series_point *points = series->points.items,
                              *last = &points[series->points.count - 1];
    if (series->points.count < LEAST_BUSY_POINTS || !series->has_allocated)
        return (double)last->interval;
    double sum = 0, bytes = 0;
    for (const struct series_point *point = points + 1; point <= last; point++) {
        double added = fmax(0, (double)point->allocated_bytes - (double)point[-1].allocated_bytes);
        sum += added * fmax((double)point->present_interval, (double)point[-1].present_interval);
        bytes += added;
    }
    return bytes > 0 ? sum / bytes : (double)last->interval;
}
