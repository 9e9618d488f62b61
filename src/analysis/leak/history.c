#include "analysis/leak/history.h"

#include <math.h>

#define NEGLIGIBLE_SHARE 0.01 /* Of the live bytes: fewer freed are no turnover. */
#define IN_USE_SHARE 0.125    /* Of the run: younger blocks may yet be freed. */
#define RESIZE_RATIO 1.5      /* Of the size of the live blocks to that of all. */
#define OLDEST_SHARE 0.1

/* Sampled blocks that are replaced make the sum fall now and then. */
enum { POINTS_TO_SHOW_FREES = 8 };

static void add_site(struct history *history, uint32_t index)
{
    const struct series *series = history->timeline->series;
    const struct series_site *site = &series->sites.items[index];
    history->allocated_bytes += (double)site->allocated_bytes;
    history->allocated_objects += (double)site->allocated_objects;
    history->peak_bytes += (double)site->peak_bytes;
    double longest = SNAPSHOT_SHORTEST_LIFETIME;
    for (size_t i = 0; i < SNAPSHOT_LIFETIME_BUCKETS; i++) {
        if (i < SERIES_SHORT_LIVED_BUCKETS)
            history->short_lived_objects += (double)site->lifetimes[i];
        if (longest > series->last.elapsed / 4 || i + 1 == SNAPSHOT_LIFETIME_BUCKETS)
            history->long_lived_objects += (double)site->lifetimes[i];
        longest *= 10;
    }
    const struct series_births *births = series_births_at(series, index, history->end);
    if (!births)
        return;
    history->freed += births->freed;
    history->objects += births->objects;
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++)
        history->births[i] += births->bytes[i];
}

struct history history_of(const struct timeline *timeline, const uint32_t *sites, size_t count)
{
    const struct series *series = timeline->series;
    size_t points = series->points.count;
    struct history history = {timeline, memory_zeroed(points, sizeof(double)),
                              .variance = memory_zeroed(points, sizeof(double))};
    for (size_t i = 0; i < count; i++)
        series_add_history(series, sites[i], history.live, history.variance);
    history.end = timeline_end_of(timeline, history.live);
    history.now = timeline->time[history.end];
    history.bytes = history.live[history.end];
    for (size_t i = 0; i < count; i++)
        add_site(&history, sites[i]);
    if (!series_births_at(series, 0, history.end))
        history.freed = fmax(0, history.allocated_bytes - history.bytes);
    else if (history.now > 0)
        history.width = series->ages[points - 1 - history.end].width;

    history.frees = history.freed > NEGLIGIBLE_SHARE * history.bytes ||
                    (!series->has_allocated && points < POINTS_TO_SHOW_FREES &&
                     series->points.items[history.end].interval);
    double top = 0, sum = 0;
    for (size_t i = 0; i <= history.end; i++) {
        top = history.live[i] > top ? history.live[i] : top;
        sum += history.live[i];
        history.frees |= i && history.live[i] < history.live[i - 1];
    }
    history.top = top;
    history.mean = sum / (double)(history.end + 1);
    return history;
}

void history_free(struct history *history)
{
    free(history->live);
    free(history->variance);
}

double history_share_before(const struct history *history, double time)
{
    double bytes = 0;
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++) {
        double start = (double)i * history->width,
               length = fmin(history->width, history->now - start);
        if (time > start)
            bytes += history->births[i] * (length > time - start ? (time - start) / length : 1);
    }
    return history->bytes > 0 ? fmin(1, bytes / history->bytes) : 0;
}

double history_usual_age(const struct history *history)
{
    double bytes = 0;
    size_t i = 0;
    while (i + 1 < SNAPSHOT_BIRTH_BUCKETS &&
           (bytes += history->births[i]) < OLDEST_SHARE * history->bytes)
        i++;
    return fmax(0, history->now - (double)i * history->width);
}

bool history_is_resized(const struct history *history)
{
    return history->objects > 0 && history->freed > history->bytes / 2 / RESIZE_RATIO &&
           history->bytes / history->objects >
               RESIZE_RATIO * history->allocated_bytes / history->allocated_objects;
}

bool history_works_after_fall(const struct history *history, const uint32_t *sites, size_t count)
{
    const struct series *series = history->timeline->series;
    size_t fallen = history->end;
    while (fallen < series->points.count && history->live[fallen] >= history->bytes / 2)
        fallen++;
    if (fallen == series->points.count || !series_births_at(series, 0, fallen))
        return false;
    double later = history->allocated_bytes - history->live[fallen];
    for (size_t i = 0; i < count; i++)
        later -= series_births_at(series, sites[i], fallen)->freed;
    return later > NEGLIGIBLE_SHARE * history->bytes;
}

size_t history_last_busy(const struct history *history)
{
    size_t busy = history->timeline->last_busy;
    /* If the bytes fell while the program was idle, they were no leak, so the idle end counts. */
    return busy < history->end && history->bytes > (1 - OLDEST_SHARE) * history->live[busy]
               ? busy
               : history->end;
}

struct growth history_trend(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    const double *time = timeline->time;
    size_t last = history_last_busy(history), half = 0;
    while (half + 1 < last && time[half + 1] <= (time[0] + time[last]) / 2)
        half++;
    double turnover = history->frees;
    if (history->frees && history->width && history->live[half] > 0)
        turnover = fmax(0, 1 - history->bytes * history_share_before(history, time[half]) /
                                   history->live[half]);
    double size = history->objects >= 1 ? fmin(history->bytes / history->objects, 0x1p61) : 1;
    return growth_of(&(struct curve){
        time, history->live, history->variance, timeline->work, last + 1, turnover,
        interval_step(timeline->series->points.items[half].present_interval, (int64_t)size, true)});
}

struct growth history_ages(const struct history *history)
{
    enum { MOST = SNAPSHOT_BIRTH_BUCKETS + 1 };
    double time[MOST] = {0}, bytes[MOST] = {0}, variance[MOST] = {0};
    double per_byte = history->bytes ? history->variance[history->end] / history->bytes : 0;
    double end = history->frees ? (1 - IN_USE_SHARE) * history->now : history->now;
    size_t count = 1;
    for (; count < MOST && time[count - 1] < end; count++) {
        /* A last bucket that is a sliver joins the one before. */
        double edge = (double)count * history->width;
        time[count] = count == MOST - 1 || edge > end - history->width / 2 ? end : edge;
        bytes[count] = history->bytes * history_share_before(history, time[count]);
        variance[count] = bytes[count] * per_byte;
    }
    struct growth growth = growth_of(&(struct curve){time, bytes, variance, .count = count});
    growth.bytes += growth.shape == SHAPE_GROWING ? growth.rate * (history->now - end) : 0;
    return growth;
}
