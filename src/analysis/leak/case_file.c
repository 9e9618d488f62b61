#include "analysis/leak/case_file.h"

#include <math.h>

#define CLOSING_SHARE 0.12
#define LONGEST_IDLE_SHARE 0.4

/* A load test ends with a server that sits idle, which says nothing about what it does at work. */
static size_t find_last_busy(const struct judge *judge)
{
    const struct series *series = judge->series;
    const struct series_point *points = series->points.items;
    size_t last = series->points.count - 1, middle = 0;
    if (!series->has_allocated || last < 4)
        return last;
    last -= series_ends_at_exit(series);
    double start = judge->time[0], length = judge->time[last] - start;
    while (middle < last && judge->time[middle] - start < length / 3)
        middle++;
    double rest = (double)(points[last].allocated_bytes - points[middle].allocated_bytes);
    size_t busy = last;
    while (busy > middle &&
           (double)(points[last].allocated_bytes - points[busy - 1].allocated_bytes) < rest / 200)
        busy--;
    double idle = judge->time[last] - judge->time[busy];
    bool was_served = false;
    for (size_t i = 0; i < points[last].progress_count; i++)
        was_served |=
            i >= points[busy].progress_count || points[last].progress[i] > points[busy].progress[i];
    return busy < last && busy >= 3 && !was_served && idle < LONGEST_IDLE_SHARE * length
               ? busy
               : series->points.count - 1;
}

void case_judge_start(struct judge *judge, const struct series *series)
{
    size_t count = series->points.count, room = count + SNAPSHOT_BIRTH_BUCKETS + 1;
    *judge = (struct judge){.series = series, .first_closing = count - 1};
    double **arrays[] = {&judge->time, &judge->work, &judge->live, &judge->variance,
                         &judge->scratch};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = memory_zeroed(room, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        const struct series_point *point = &series->points.items[i];
        judge->time[i] = point->elapsed;
        /* Requests served, or else bytes freed. */
        if (series->progress_names.count)
            judge->work[i] = point->progress_count ? (double)point->progress[0] : 0;
        else
            judge->work[i] = (double)point->allocated_bytes - (double)point->live_bytes;
    }
    if (count > 1 && series_ends_at_exit(series)) {
        double closing = (1 - CLOSING_SHARE) * judge->time[count - 1];
        judge->first_closing--;
        while (judge->first_closing && judge->time[judge->first_closing] > closing)
            judge->first_closing--;
    }
    judge->last_busy = find_last_busy(judge);
}

void case_judge_finish(struct judge *judge)
{
    free(judge->time);
    free(judge->work);
    free(judge->live);
    free(judge->variance);
    free(judge->scratch);
}

double case_share_before(const struct curve *curve, double time)
{
    const struct case_file *file = (const struct case_file *)curve;
    double bytes = 0;
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++) {
        double start = (double)i * file->width, length = fmin(file->width, file->now - start);
        if (time > start)
            bytes += file->births[i] * (length > time - start ? (time - start) / length : 1);
    }
    return file->live > 0 ? fmin(1, bytes / file->live) : 0;
}

static size_t find_end(const struct judge *judge)
{
    const double *live = judge->live;
    size_t end = judge->series->points.count - 1;
    if (end == judge->first_closing)
        return end;
    double top = 0;
    for (size_t i = judge->first_closing; i <= end; i++)
        top = fmax(top, live[i]);
    if (live[end] >= 0.5 * top)
        return live[end] < live[end - 1] ? end - 1 : end;
    while (live[end] < 0.9 * top)
        end--;
    return end;
}

static void add_site(struct case_file *file, uint32_t index)
{
    const struct series *series = file->judge->series;
    const struct series_site *site = &series->sites.items[index];
    struct finding *finding = file->finding;
    finding->allocated_bytes += (double)site->allocated_bytes;
    finding->allocated_objects += (double)site->allocated_objects;
    finding->peak_bytes += (double)site->peak_bytes;
    double longest = 1e-5;
    for (size_t i = 0; i < SNAPSHOT_LIFETIME_BUCKETS; i++) {
        if (i < 3)
            finding->short_lived_objects += (double)site->lifetimes[i];
        if (longest > series->last.elapsed / 4 || i + 1 == SNAPSHOT_LIFETIME_BUCKETS)
            file->long_lived_objects += (double)site->lifetimes[i];
        longest *= 10;
    }
    const struct series_births *births = series_births_at(series, index, file->end);
    if (!births) {
        file->freed += fmax(0, (double)site->allocated_bytes - (double)site->live_bytes);
        return;
    }
    file->width = series->ages[series->points.count - 1 - file->end].width;
    file->freed += births->freed;
    file->objects += births->objects;
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++)
        file->births[i] += births->bytes[i];
}

bool case_is_resized(const struct case_file *file)
{
    const struct finding *finding = file->finding;
    return file->objects > 0 && file->freed > 0.4 * file->live &&
           file->live / file->objects > 1.5 * finding->allocated_bytes / finding->allocated_objects;
}

void case_gather(struct case_file *file)
{
    struct judge *judge = file->judge;
    const struct series *series = judge->series;
    size_t count = series->points.count;
    memset(judge->live, 0, count * sizeof(double));
    memset(judge->variance, 0, count * sizeof(double));
    for (size_t i = 0; i < file->finding->site_count; i++)
        series_add_history(series, file->finding->sites[i], judge->live, judge->variance);
    file->end = find_end(judge);
    file->now = judge->time[file->end];
    file->live = judge->live[file->end];
    for (size_t i = 0; i < file->finding->site_count; i++)
        add_site(file, file->finding->sites[i]);
    /* What the teardown freed was not freed while the program ran. */
    if (!series_births_at(series, 0, file->end))
        file->freed = fmax(0, file->freed - (file->live - judge->live[count - 1]));
    if (file->now <= 0)
        file->width = 0;
    bool fell = false;
    for (size_t i = 0; i <= file->end; i++) {
        file->top = judge->live[i] > file->top ? judge->live[i] : file->top;
        file->mean += judge->live[i] / (double)(file->end + 1);
        fell |= i && judge->live[i] < judge->live[i - 1];
    }
    size_t last = file->end;
    if (judge->last_busy < last && file->live > 0.9 * judge->live[judge->last_busy])
        last = judge->last_busy;
    const struct series_point *points = series->points.items;
    double size = file->objects >= 1 ? file->live / file->objects : 1;
    file->trend = (struct curve){
        .time = judge->time,
        .bytes = judge->live,
        .variance = judge->variance,
        .work =
            series->progress_names.count || judge->work[last] > 2 * (double)points[last].live_bytes
                ? judge->work
                : NULL,
        .count = last + 1,
        /* Where frees are not counted, a sampled site that replaces blocks soon shows a fall. */
        .frees = fell || file->freed > 0.01 * file->live ||
                 (!series->has_allocated && points[last].interval && last < 8),
        .resized = case_is_resized(file),
        .interval = interval_step(points[last / 2].interval, (int64_t)fmin(size, 0x1p61), true),
        .share_before = file->width ? case_share_before : NULL,
    };
}

double case_recent_share(const struct case_file *file)
{
    double bytes = 0;
    size_t i = 0;
    while (i + 1 < SNAPSHOT_BIRTH_BUCKETS && (bytes += file->births[i]) < 0.1 * file->live)
        i++;
    return fmax(0, 1 - (double)i * file->width / file->now);
}

bool case_is_torn_down(const struct case_file *file)
{
    return file->judge->live[file->judge->series->points.count - 1] < file->live / 2;
}
