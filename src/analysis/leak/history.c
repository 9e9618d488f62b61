#include "analysis/leak/history.h"

#include <math.h>

#include "analysis/leak/model.h"

static void add_site(struct history *history, uint32_t index)
{
    const struct series *series = history->timeline->series;
    const struct series_site *site = &series->sites.items[index];
    history->peak_bytes += (double)site->peak_bytes;
    double longest = SNAPSHOT_SHORTEST_LIFETIME;
    for (size_t i = 0; i < SNAPSHOT_LIFETIME_BUCKETS; i++) {
        if (i < SERIES_SHORT_LIVED_BUCKETS)
            history->short_lived_objects += (double)site->lifetimes[i];
        if (longest > WARM_UP * series->last.elapsed || i + 1 == SNAPSHOT_LIFETIME_BUCKETS)
            history->long_lived_objects += (double)site->lifetimes[i];
        longest *= 10;
    }
    const struct series_births *births = series_births_at(series, index, history->end);
    history->objects += births ? births->objects : 0;
    const double allocations = (double)site->allocated_objects + site->aside_allocations,
                 allocated = (double)site->live_bytes + site->aside_bytes + site->freed_bytes;
    history->allocated_objects += allocations;
    double bytes = 0;
    for (size_t i = 0; births && i < SNAPSHOT_BIRTH_BUCKETS; i++) {
        history->births[i] += births->bytes[i];
        bytes += births->bytes[i];
    }
    /* Not every format has ages. */
    if (!bytes && births && births->objects)
        bytes = (double)site->live_bytes;
    if (births && bytes * allocations > (1 + MOST) * allocated * births->objects)
        history->resized_bytes += bytes;
}

struct history history_of(const struct timeline *timeline, const uint32_t *sites, size_t count)
{
    const struct series *series = timeline->series;
    size_t points = series->points.count;
    double *live = memory_zeroed(4 * points, sizeof(*live));
    struct history history = {timeline, live, live + points, live + 2 * points,
                              .lost = live + 3 * points};
    for (size_t i = 0; i < count; i++) {
        series_add_history(series, sites[i], live, history.variance);
        series_add_fates(series, sites[i], history.freed, history.lost);
    }
    size_t end = history.end = timeline_end_of(timeline, live);
    history.now = timeline->time[end];
    history.bytes = live[end];
    history.allocated_bytes =
        series->has_allocated ? live[points - 1] + history.freed[points - 1] : 0;
    for (size_t i = 0; i < count; i++)
        add_site(&history, sites[i]);
    if (history.now > 0 && series_births_at(series, 0, end))
        history.width = series->ages[points - 1 - end].width;

    /* Where frees are not counted, only many snapshots would show that samples are replaced. */
    history.frees =
        history.freed[end] > TRIFLE * history.bytes ||
        (!series->has_allocated && points < MANY / 2 && series->points.items[end].interval);
    for (size_t i = 0; i <= end; i++) {
        history.top = fmax(history.top, live[i]);
        history.mean += live[i] / (double)(end + 1);
        history.frees |= i && live[i] < live[i - 1];
    }
    return history;
}

void history_free(struct history *history)
{
    free(history->live);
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
           (bytes += history->births[i]) < 2 * SOME * history->bytes)
        i++;
    return history->width ? fmax(0, history->now - (double)i * history->width) : 0;
}

bool history_is_resized(const struct history *history)
{
    return history->resized_bytes > MOST * history->bytes && history->objects > 0 &&
           history->freed[history->end] > WARM_UP * history->bytes &&
           history->bytes / history->objects >
               (1 + MOST) * history->allocated_bytes / history->allocated_objects;
}

/* Scans tell how much was lost at a few moments. Between two of them it is taken to have come
 * evenly, as far as the curve allows: what is lost stays, so the curve rises with it. After the
 * last, the line is taken to lose the same share of its growth as before. */
static void estimate_lost(const struct history *history, const struct curve *curve, double *lost)
{
    const struct series_point *points = history->timeline->series->points.items;
    const double *time = curve->time, *bytes = curve->bytes;
    size_t later = history->timeline->series->points.count - 1, scanned = curve->count - 1;
    while (scanned && time[scanned] > points[later].scan_elapsed)
        scanned--;
    /* The line may have grown between that point and the scan. */
    double gap = points[later].scan_elapsed - time[scanned], grown = 0;
    if (scanned + 1 < curve->count && gap > 0)
        grown = (bytes[scanned + 1] - bytes[scanned]) * gap / (time[scanned + 1] - time[scanned]);
    double known = lost[scanned] =
        history->lost[later] * bytes[scanned] /
        fmax(1, fmax(history->lost[later], bytes[scanned] + fmax(0, grown)));
    for (size_t i = scanned, top = scanned; i--;) {
        size_t earlier = later;
        for (; earlier && points[earlier].scan_elapsed > time[i]; earlier--)
            if (points[earlier].scan_elapsed < points[later].scan_elapsed) {
                later = earlier;
                top = i + 1;
                known = lost[top];
            }
        bool is_first = points[earlier].scan_elapsed > time[i];
        double since = is_first ? 0 : points[earlier].scan_elapsed;
        double before = is_first ? 0 : fmin(known, history->lost[earlier]);
        double even = before + (known - before) * (time[i] - since) / fmax(1e-9, time[top] - since);
        lost[i] = fmin(fmax(even, known - (bytes[top] - bytes[i])), fmin(bytes[i], lost[i + 1]));
    }
    grown = bytes[scanned] - bytes[scanned / 2];
    double share = grown > 0 ? fmin(1, (lost[scanned] - lost[scanned / 2]) / grown) : 0;
    for (size_t i = scanned + 1; i < curve->count; i++)
        lost[i] = lost[scanned] + share * fmax(0, bytes[i] - bytes[scanned]);
}

void history_part(const struct history *history, enum part part, size_t count, double *bytes)
{
    estimate_lost(history, &(struct curve){history->timeline->time, history->live, .count = count},
                  bytes);
    for (size_t i = 0; i < count; i++)
        bytes[i] = part == PART_LOST ? fmin(bytes[i], history->live[i])
                                     : fmax(0, history->live[i] - bytes[i]);
}

static struct growth growth_of_part(const struct history *history, struct curve curve,
                                    enum part part)
{
    if (part == PART_ALL)
        return growth_of(&curve);
    double *bytes = memory_zeroed(2 * curve.count, sizeof(*bytes)), *variance = bytes + curve.count;
    estimate_lost(history, &curve, bytes);
    for (size_t i = 0; i < curve.count; i++) {
        bytes[i] = part == PART_LOST ? bytes[i] : fmax(0, curve.bytes[i] - bytes[i]);
        variance[i] = curve.bytes[i] ? curve.variance[i] * bytes[i] / curve.bytes[i] : 0;
    }
    double whole = curve.bytes[curve.count - 1];
    curve.bytes = bytes;
    curve.variance = variance;
    if (part == PART_LOST) {
        curve.turnover = 0;
        curve.freed = NULL;
    }
    struct growth growth = growth_of(&curve);
    /* What is left beside a large loss has the error of that estimate. */
    if (part == PART_HELD && growth.shape > SHAPE_FADING &&
        growth.bytes < SOME * (whole - bytes[curve.count - 1]))
        growth = (struct growth){.last = growth.last};
    free(bytes);
    return growth;
}

struct growth history_trend(const struct history *history, enum part part)
{
    const struct timeline *timeline = history->timeline;
    const double *time = timeline->time;
    size_t last = history->end, half = 0;
    while (half + 1 < last && time[half + 1] <= (time[0] + time[last]) / 2)
        half++;
    double turnover = history->frees;
    if (history->frees && history->width && history->live[half] > 0)
        turnover = fmax(0, 1 - history->bytes * history_share_before(history, time[half]) /
                                   history->live[half]);
    double size = history->objects >= 1 ? fmin(history->bytes / history->objects, 0x1p61) : 1;
    int64_t interval = timeline->series->points.items[half].present_interval;
    bool has_begun_teardown = last + 1 < timeline->series->points.count &&
                              history->freed[last - 1] <= TRIFLE * history->bytes;
    struct curve curve = {time,
                          history->live,
                          history->variance,
                          timeline->work,
                          last + 1,
                          turnover,
                          interval_step(interval, (int64_t)size, true),
                          history_is_resized(history) || has_begun_teardown ? NULL : history->freed,
                          timeline->load,
                          timeline->quiet < last ? timeline->quiet : 0};
    return growth_of_part(history, curve, part);
}

struct growth history_ages(const struct history *history, enum part part)
{
    enum { EDGES = SNAPSHOT_BIRTH_BUCKETS + 1 };
    double time[EDGES] = {0}, bytes[EDGES] = {0}, variance[EDGES] = {0};
    double per_byte = history->bytes ? history->variance[history->end] / history->bytes : 0;
    /* The youngest blocks may yet be freed. */
    double end = history->frees ? (1 - LEAST_PAUSE) * history->now : history->now;
    size_t count = 1;
    for (; count < EDGES && time[count - 1] < end; count++) {
        /* A last bucket that is a sliver joins the one before. */
        double edge = (double)count * history->width;
        time[count] = count == EDGES - 1 || edge > end - history->width / 2 ? end : edge;
        bytes[count] = history->bytes * history_share_before(history, time[count]);
        variance[count] = bytes[count] * per_byte;
    }
    struct growth growth =
        growth_of_part(history, (struct curve){time, bytes, variance, .count = count}, part);
    growth.bytes += growth.shape == SHAPE_GROWING ? growth.rate * (history->now - end) : 0;
    /* The curve's points were ages, and not the series'. */
    growth.first = growth.last = history->end;
    while (growth.first && history->timeline->time[growth.first - 1] >= growth.since)
        growth.first--;
    return growth;
}
