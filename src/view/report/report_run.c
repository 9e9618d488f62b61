#include "view/report/report_run.h"

#include <math.h>

#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/finding_sentences.h"
#include "view/run_sentences.h"

enum { SHORT_LIVED_BUCKETS = 3, LEAST_MOMENTS = 20 };

/* The points of the series that the page gets. */
struct moments {
    size_t *items;
    size_t count, capacity;
};

/* Null if it is not finite. */
static json_t *number_of(double value)
{
    if (!isfinite(value))
        return json_null();
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                         : json_real(value);
}

static void read_history(const struct series *series, uint32_t site, double *live)
{
    memset(live, 0, series->points.count * sizeof(*live));
    series_add_history(series, site, live, NULL);
}

/* The least stride that is sure to keep within the budget. */
static size_t choose_stride(const struct series *series, size_t most_changes, double *live)
{
    size_t points = series->points.count;
    size_t *sites_by_changes = memory_zeroed(points + 1, sizeof(*sites_by_changes));
    for (size_t site = 0; site < series->sites.count; site++) {
        read_history(series, site, live);
        size_t changes = 0;
        for (size_t i = 1; i < points; i++)
            changes += live[i] != live[i - 1];
        sites_by_changes[changes]++;
    }
    size_t stride = 1;
    for (; points / (stride + 1) >= LEAST_MOMENTS; stride++) {
        size_t kept = points / stride, total = 0;
        for (size_t changes = 1; changes < points; changes++)
            total += sites_by_changes[changes] * (changes < kept ? changes : kept);
        if (total <= most_changes)
            break;
    }
    free(sites_by_changes);
    return stride;
}

static struct moments choose_moments(const struct series *series, size_t end, size_t stride)
{
    size_t highest = 0;
    for (size_t i = 0; i < series->points.count; i++)
        if (series->points.items[i].live_bytes > series->points.items[highest].live_bytes)
            highest = i;
    struct moments moments = {0};
    for (size_t i = 0; i < series->points.count; i++)
        if (i % stride == 0 || i == highest || i == end || i + 1 == series->points.count)
            vector_push(&moments, i);
    return moments;
}

static void add_moments(json_t *run, const struct series *series, const struct moments *moments,
                        size_t end)
{
    json_t *table = json_object_get(run, "moments");
    for (size_t i = 0; i < moments->count; i++) {
        const struct series_point *point = &series->points.items[moments->items[i]];
        report_data_append(table, "source", report_data_text(text_basename(point->source)));
        report_data_append(table, "trigger", report_data_text(point->trigger));
        report_data_append(table, "elapsed", number_of(point->elapsed));
        report_data_append(table, "live", json_integer(point->live_bytes));
        report_data_append(table, "rss", json_integer(point->rss));
        report_data_append(table, "anonymous", json_integer(point->anonymous));
        report_data_append(table, "held", json_integer(point->allocator_held));
        if (moments->items[i] == end)
            json_object_set_new(run, "end", json_integer(i));
    }
}

static char *put_number(char *at, uint64_t number)
{
    for (; number >= 32; number >>= 5)
        *at++ = (char)(63 + 32 + (number & 31));
    *at++ = (char)(63 + number);
    return at;
}

static void add_histories(json_t *run, const struct series *series, const struct moments *moments,
                          double *live)
{
    enum { MOST_CHANGE_BYTES = 2 * 13 };
    char *text = memory_zeroed(moments->count, MOST_CHANGE_BYTES);
    for (size_t site = 0; site < series->sites.count; site++) {
        read_history(series, site, live);
        char *at = text;
        double before = 0;
        for (size_t i = 0, changed = 0; i < moments->count; i++) {
            double now = live[moments->items[i]];
            if (now == before)
                continue;
            at = put_number(at, 2 * (i - changed) + (now < before));
            at = put_number(at, (uint64_t)fabs(now - before));
            before = now;
            changed = i;
        }
        report_data_append(run, "histories", json_stringn(text, at - text));
    }
    free(text);
}

static void add_finding(struct report_data *data, json_t *table, const struct series *series,
                        const struct finding *finding, double *live)
{
    json_t *sites = json_array(), *per_progress = json_array();
    for (size_t i = 0; i < finding->sites.count; i++)
        json_array_append_new(sites, json_integer(finding->sites.items[i]));
    for (size_t i = 0; i < series->progress_names.count; i++)
        json_array_append_new(per_progress, number_of(finding_per_progress(series, finding, i)));
    finding_history(series, finding, live);
    double most = 0;
    for (size_t i = 0; i < series->points.count; i++)
        most = live[i] > most ? live[i] : most;
    const char *verdict = intern(finding_verdict_names[finding->verdict]),
               *evidence = sentence_of_finding(series, finding);
    if (finding->holder && finding->verdict <= VERDICT_UNSURE)
        evidence =
            intern_format("%s Held by %s.", evidence, sentence_of_holder(series, finding->holder));
    if (finding->members.count)
        evidence = intern_format("%s It includes members from %zu more line%s.", evidence,
                                 finding->members.count, finding->members.count == 1 ? "" : "s");
    if (finding->suppression) {
        verdict = intern("suppressed");
        evidence =
            intern_format("%s Suppressed by the pattern %s.", evidence, finding->suppression);
    }
    report_data_append(table, "verdict", report_data_string(data, verdict));
    report_data_append(table, "evidence", report_data_string(data, evidence));
    report_data_append(table, "sites", sites);
    report_data_append(table, "perProgress", per_progress);
    report_data_append(table, "live", number_of(finding->live_bytes));
    report_data_append(table, "most", number_of(most));
    report_data_append(table, "rate", number_of(finding->growth.rate));
    report_data_append(table, "low", number_of(finding->growth.rate_interval.low));
    report_data_append(table, "high", number_of(finding->growth.rate_interval.high));
}

static void add_sites(struct report_data *data, const struct series *series)
{
    json_t *table = json_object_get(data->root, "sites");
    const char *several = series->last.version ? intern("(several)") : NULL;
    bool has_threads = false;
    for (size_t i = 0; i < series->sites.count; i++)
        has_threads |= series->sites.items[i].thread != NULL;
    for (size_t i = 0; i < series->sites.count; i++) {
        const struct series_site *site = &series->sites.items[i];
        size_t used = SNAPSHOT_LIFETIME_BUCKETS;
        while (used && !site->lifetimes[used - 1])
            used--;
        json_t *lifetimes = json_array();
        for (size_t bucket = 0; bucket < used; bucket++)
            json_array_append_new(lifetimes, json_integer(site->lifetimes[bucket]));
        const char *thread = site->thread ?: has_threads && site->allocated_bytes ? several : NULL;
        report_data_append(table, "lifetimes", lifetimes);
        report_data_append(table, "blamed", json_integer(site->blamed));
        report_data_append(table, "thread", report_data_string(data, thread));
        report_data_append(table, "smallest", json_integer(site->smallest));
        report_data_append(table, "largest", json_integer(site->largest));
    }
}

/* Leaves out each measure that the format lacks, which shows as zero at every site. */
static void add_measures(struct report_data *data, const struct series *series)
{
    static const struct sample_type types[] = {{"peak_space", "bytes"},
                                               {"alloc_space", "bytes"},
                                               {"alloc_objects", "count"},
                                               {"inuse_objects", "count"},
                                               {"short_lived", "count"}};
    json_t *columns[COUNT_OF(types)];
    bool is_used[COUNT_OF(types)] = {0};
    for (size_t type = 0; type < COUNT_OF(types); type++)
        columns[type] = report_data_add_measure(data, types[type].name, types[type].unit);
    for (size_t i = 0; i < series->sites.count; i++) {
        const struct series_site *site = &series->sites.items[i];
        double short_lived = 0;
        for (size_t bucket = 0; bucket < SHORT_LIVED_BUCKETS; bucket++)
            short_lived += (double)site->lifetimes[bucket];
        const double values[] = {(double)site->peak_bytes, (double)site->allocated_bytes,
                                 (double)site->allocated_objects, (double)site->live_objects,
                                 short_lived};
        for (size_t type = 0; type < COUNT_OF(types); type++) {
            json_array_append_new(columns[type], number_of(values[type]));
            is_used[type] |= values[type] != 0;
        }
    }
    for (size_t type = COUNT_OF(types); type--;)
        if (!is_used[type])
            json_array_remove(json_object_get(data->root, "measures"), type);
}

void report_run_add(struct report_data *data, const struct series *series,
                    const struct leaks *leaks, size_t most_changes)
{
    json_t *run = json_pack("{so so so sb s{sI so} s[] s[] s{} s{s[]}}", "headline",
                            report_data_text(sentence_headline(series, leaks)), "memory",
                            report_data_text(sentence_memory(series, leaks)), "leaked",
                            number_of(leaks->leaked_bytes), "timed", series->clock != SERIES_ORDER,
                            "peak", "bytes", (json_int_t)series->last.peak.bytes, "elapsed",
                            number_of(series->last.peak.elapsed), "progress", "histories",
                            "moments", "findings", "sites");
    if (json_object_set_new(data->root, "run", run) != 0)
        memory_exhausted();
    for (size_t i = 0; i < series->progress_names.count; i++)
        report_data_append(run, "progress", report_data_text(series->progress_names.items[i]));
    json_object_set_new(run, "memoryIsNews",
                        json_boolean(leaks->resident.cause > RESIDENT_TRACKED));
    add_sites(data, series);
    add_measures(data, series);

    double *live = memory_zeroed(series->points.count, sizeof(*live));
    size_t stride = most_changes ? choose_stride(series, most_changes, live) : 1;
    struct moments moments = choose_moments(series, leaks->point, stride);
    add_moments(run, series, &moments, leaks->point);
    add_histories(run, series, &moments, live);
    for (size_t i = 0; i < leaks->findings.count; i++)
        add_finding(data, json_object_get(run, "findings"), series, &leaks->findings.items[i],
                    live);
    if (moments.count < series->points.count)
        report_data_say(data, "notes",
                        "To keep this file small, the timeline holds %s of the %s snapshots; "
                        "--max-changes 0 keeps them all. The verdicts use every one.",
                        readable_count((double)moments.count).text,
                        readable_count((double)series->points.count).text);
    vector_free(&moments);
    free(live);
}
