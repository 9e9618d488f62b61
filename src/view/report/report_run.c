#include "view/report/report_run.h"

#include <math.h>

#include "analysis/blame/origin.h"
#include "util/intern.h"
#include "view/finding_sentences.h"
#include "view/lead_sentences.h"
#include "view/report/report_timeline.h"
#include "view/resident_share.h"
#include "view/run_sentences.h"

static json_t *holder_of(struct report_data *data, const struct series *series,
                         const struct finding *finding)
{
    const struct holder *holder = finding->holder;
    if (!holder)
        return json_null();
    json_t *chain = json_array();
    for (size_t i = 0; i < holder->link_count; i++) {
        const struct chain_link *link = &holder->chain[i];
        json_array_append_new(chain,
                              json_pack("{sI sI sI}", "site", (json_int_t)link->site - 1, "size",
                                        (json_int_t)link->size, "count", (json_int_t)link->count));
    }
    const struct root_name root = finding_root(series, finding);
    const struct holder_path *path = finding_path(series, finding);
    const bool has_fields = path && path->place && path->text != path->variable;
    const bool is_other_way = has_fields || root.kind != holder->kind ||
                              root.name != holder->name ||
                              (path && path->kind == ROOT_STACK && path->place);
    return json_pack("{ss so so so so}", "kind", profile_root_names[root.kind], "name",
                     report_data_string(data, root.name), "chain", chain, "sentence",
                     report_data_string(data, sentence_of_holder(series, finding)), "path",
                     is_other_way && path
                         ? json_pack("{so so so}", "text", report_data_string(data, path->text),
                                     "variable", report_data_string(data, path->variable), "place",
                                     report_data_string(data, path->place))
                         : json_null());
}

static json_t *members_of(const struct finding *finding)
{
    json_t *members = json_array();
    for (size_t i = 0; i < finding->members.count; i++)
        json_array_append_new(
            members,
            json_pack("{sI so}", "site", (json_int_t)finding->members.items[i].site, "bytes",
                      report_data_number(round(finding->members.items[i].bytes))));
    return members;
}

/* Null where there is nothing to tell, as for most findings. */
static json_t *leads_json(struct report_data *data, const struct series *series,
                          const struct finding *finding)
{
    const struct leads leads = leads_of(series, finding);
    if (!leads.count && !leads.contents && !leads.count_size)
        return json_null();
    json_t *places = json_array(), *contents = json_array();
    for (size_t i = 0; i < leads.count; i++) {
        const struct series_lead *lead = &leads.items[i].lead;
        json_t *frames = json_array();
        for (size_t level = 0; level < lead->depth; level++) {
            const struct frame *frame = &series->paths.frames.items[lead->frames[level]];
            json_array_append_new(frames, report_data_frame(data, frame));
            if (origin_is_main(frame))
                break;
        }
        json_array_append_new(places,
                              json_pack("{so so}", "sentence",
                                        report_data_string(data, sentence_of_lead(&leads.items[i])),
                                        "frames", frames));
    }
    for (const struct content *content = leads.contents; content; content = content->next)
        json_array_append_new(contents, report_data_string(data, sentence_of_content(content)));
    return json_pack("{so so ss?}", "places", places, "contents", contents, "secondRun",
                     leads.count_size ? sentence_of_second_run(&leads) : NULL);
}

static void add_finding(struct report_data *data, json_t *table, const struct series *series,
                        const struct finding *finding)
{
    static const char *const reach_names[] = {"", [REACH_LOST] = "lost", [REACH_HELD] = "held"};
    json_t *sites = json_array(), *per_progress = json_array();
    for (size_t i = 0; i < finding->sites.count; i++)
        json_array_append_new(sites, json_integer(finding->sites.items[i]));
    for (size_t i = 0; i < series->progress_names.count; i++)
        json_array_append_new(per_progress,
                              report_data_number(finding_per_progress(series, finding, i)));
    const char *verdict = finding_verdict_names[finding->verdict],
               *evidence = sentence_of_finding(series, finding),
               *reach = finding->is_dropped_at_exit ? "dropped" : reach_names[finding->reach];
    if (finding->suppression) {
        verdict = "suppressed";
        evidence =
            intern_format("%s Suppressed by the pattern %s.", evidence, finding->suppression);
    }
    double resident = finding->resident_share * finding->live_bytes;
    report_data_append(table, "verdict", report_data_string(data, intern(verdict)));
    report_data_append(table, "reach", report_data_string(data, intern(reach)));
    report_data_append(table, "evidence", report_data_string(data, evidence));
    report_data_append(table, "sites", sites);
    report_data_append(table, "perProgress", per_progress);
    report_data_append(table, "holder", holder_of(data, series, finding));
    const struct block_type type = finding_type(series, finding);
    report_data_append(table, "type",
                       report_data_string(data, type.is_guess && type.name
                                                    ? intern_format("%s (a guess)", type.name)
                                                    : type.name));
    report_data_append(table, "leads", leads_json(data, series, finding));
    report_data_append(table, "members", members_of(finding));
    report_data_append(table, "isUntouched",
                       json_integer(resident_differs(resident, finding->live_bytes)));
    const struct {
        const char *name;
        double value;
    } figures[] = {
        {"live", round(finding->live_bytes)},
        {"most", round(finding->top_bytes)},
        {"growth", round(finding->growth.bytes)},
        {"lost", round(finding->lost_bytes)},
        {"lostBlocks", round(finding->lost_objects)},
        {"resident", round(resident)},
        {"pinned", round(finding->pinned_bytes)},
        {"peak", round(finding->peak_bytes)},
        {"rate", finding->growth.rate},
        {"low", finding->growth.rate_interval.low},
        {"high", finding->growth.rate_interval.high},
    };
    /* The page shows a rate only for what may grow, and reals are slow to write. */
    size_t whole_count = COUNT_OF(figures) - 3;
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        report_data_append(table, figures[i].name,
                           i < whole_count || finding->verdict <= VERDICT_UNSURE
                               ? report_data_number(figures[i].value)
                               : json_integer(0));
}

static void add_sites(struct report_data *data, const struct series *series)
{
    json_t *table = json_object_get(data->profile, "sites");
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

/* Each site's part of its finding's lost bytes, which the scan's count has corrected. */
static double *lost_by_site(const struct series *series, const struct leaks *leaks)
{
    double *lost = memory_zeroed(series->sites.count, sizeof(*lost));
    for (size_t i = 0; i < leaks->findings.count; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        const uint32_t *sites = finding->sites.items;
        double sampled = 0;
        for (size_t j = 0; finding->lost_bytes && j < finding->sites.count; j++)
            sampled += series->sites.items[sites[j]].lost.bytes;
        for (size_t j = 0; sampled && j < finding->sites.count; j++)
            lost[sites[j]] =
                round(series->sites.items[sites[j]].lost.bytes * finding->lost_bytes / sampled);
    }
    return lost;
}

/* Those with variances come first. */
static const struct sample_type measures[] = {
    {"peak_space", "bytes"},    {"alloc_space", "bytes"}, {"alloc_objects", "count"},
    {"inuse_objects", "count"}, {"short_lived", "count"}, {"lost_space", "bytes"}};

static void measure_site(const struct series_site *site, double lost, double *values)
{
    double short_lived = 0;
    for (size_t bucket = 0; bucket < SERIES_SHORT_LIVED_BUCKETS; bucket++)
        short_lived += (double)site->lifetimes[bucket];
    const double measured[COUNT_OF(measures)] = {(double)site->peak_bytes,
                                                 (double)site->allocated_bytes,
                                                 (double)site->allocated_objects,
                                                 (double)site->live_objects,
                                                 short_lived,
                                                 lost};
    memcpy(values, measured, sizeof(measured));
}

bool report_run_has_measure(const struct series *series, const char *name)
{
    for (size_t type = 0; type < COUNT_OF(measures); type++)
        for (size_t i = 0; !strcmp(measures[type].name, name) && i < series->sites.count; i++) {
            double values[COUNT_OF(measures)];
            measure_site(&series->sites.items[i], series->sites.items[i].lost.bytes, values);
            if (values[type])
                return true;
        }
    return strcmp(name, "inuse_space") == 0;
}

static void add_measures(struct report_data *data, const struct series *series,
                         const struct leaks *leaks)
{
    json_t *columns[COUNT_OF(measures)] = {0};
    for (size_t type = 0; type < COUNT_OF(measures); type++)
        if (report_run_has_measure(series, measures[type].name))
            columns[type] = report_data_add_measure(data, measures[type].name, measures[type].unit);
    double *lost = lost_by_site(series, leaks);
    bool is_sampled = report_timeline_has_noise(series);
    for (size_t i = 0; i < series->sites.count; i++) {
        const struct series_site *site = &series->sites.items[i];
        double values[COUNT_OF(measures)];
        const double variances[] = {site->peak_variance, site->allocated_variance};
        measure_site(site, lost[i], values);
        for (size_t type = 0; type < COUNT_OF(measures); type++) {
            if (columns[type])
                report_data_append(columns[type], "values", report_data_number(values[type]));
            if (columns[type] && is_sampled && type < COUNT_OF(variances))
                report_data_append(columns[type], "variances",
                                   report_data_number(round(variances[type])));
        }
    }
    free(lost);
}

static json_t *terms_of(const struct series *series, const struct account *account)
{
    json_t *terms = json_array();
    for (size_t i = 0; i < TERM_COUNT; i++)
        if (account->terms[i] > ACCOUNT_LEAST_TERM * account->bytes)
            json_array_append_new(
                terms,
                json_pack("{ss so so sb}", "name", account_term_names[i], "label",
                          report_data_text(sentence_of_term(series, account, i)), "bytes",
                          report_data_number(round(account->terms[i])), "isUnseen",
                          account->unseen_bytes && (i == TERM_MAPPINGS || i == TERM_UNEXPLAINED)));
    return terms;
}

void report_run_add(struct report_data *data, const struct series *series,
                    const struct leaks *leaks, size_t most_changes)
{
    const struct snapshot *last = &series->last;
    json_t *run = json_pack(
        "{so so sb so sb sb sb s{sI so sI} s[] s{s[]}}", "coverage",
        report_data_prose(sentence_coverage(series, leaks)), "memory",
        report_data_prose(sentence_memory(series, leaks)), "memoryIsNews",
        leaks->account.cause > CAUSE_TRACKED, "unplaced", report_data_number(leaks->unplaced_bytes),
        "timed", series->clock != SERIES_ORDER, "isJob", leaks->program == PROGRAM_JOB, "isScanned",
        last->scan.cause != NULL, "peak", "bytes", (json_int_t)last->peak.bytes, "elapsed",
        report_data_number(last->peak.elapsed), "rss",
        (json_int_t)(resident_differs((double)last->activity.peak_rss, (double)last->peak.bytes)
                         ? last->activity.peak_rss
                         : 0),
        "progress", "findings", "sites");
    if (json_object_set_new(data->profile, "run", run) != 0)
        memory_exhausted();
    json_object_set_new(run, "account", terms_of(series, &leaks->account));
    json_object_set_new(run, "isAttached", json_boolean(last->sampling.is_attached));
    for (size_t i = 0; i < series->progress_names.count; i++)
        report_data_append(run, "progress", report_data_text(series->progress_names.items[i]));
    add_sites(data, series);
    add_measures(data, series, leaks);
    for (size_t i = 0; i < leaks->findings.count; i++)
        add_finding(data, json_object_get(run, "findings"), series, &leaks->findings.items[i]);
    report_timeline_add(data, series, leaks->point, most_changes);
}
