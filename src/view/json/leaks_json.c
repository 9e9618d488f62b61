#include "view/json/leaks_json.h"

#include <math.h>

#include "view/finding_sentences.h"
#include "view/json/json.h"
#include "view/lead_sentences.h"
#include "view/report/report_source.h"
#include "view/run_sentences.h"

struct row {
    const struct series *series;
    const struct finding *finding;
    size_t run;
};

struct pair {
    const char *key;
    json_t *value; /* NULL leaves the key out. */
};

static json_t *object_of(const struct pair *pairs, size_t count)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        if (pairs[i].value)
            json_object_set_new(object, pairs[i].key, pairs[i].value);
    return object;
}

static json_t *whole(double value)
{
    return json_integer(llround(fmax(-0x1p62, fmin(value, 0x1p62))));
}

static json_t *real_if(bool is_known, double value)
{
    return is_known && isfinite(value) ? json_real(value) : json_null();
}

static json_t *whole_if(bool is_known, double value)
{
    return is_known ? whole(value) : json_null();
}

static json_t *progress_of(const struct series *series, const struct finding *finding)
{
    json_t *points = json_object();
    for (size_t i = 0; i < series->progress_names.count; i++) {
        double bytes = finding_per_progress(series, finding, i);
        json_t *name = json_of_text(series->progress_names.items[i]);
        if (isfinite(bytes))
            json_object_set_new(points, json_string_value(name), json_real(bytes));
        json_decref(name);
    }
    return points;
}

static json_t *holder_of(const struct series *series, const struct finding *finding)
{
    const struct holder *holder = finding->holder;
    const struct holder_path *path = finding_path(series, finding);
    json_t *chain = json_array();
    for (size_t i = 0; i < holder->link_count; i++) {
        const struct chain_link *link = &holder->chain[i];
        const struct pair pairs[] = {
            {"blame",
             json_of_text(link->site ? series_blamed_frame(series, link->site - 1)->function
                                     : NULL)},
            {"size", whole_if(link->count, (double)link->size)},
            {"count", whole_if(link->count, (double)link->count)},
        };
        json_array_append_new(chain, object_of(pairs, COUNT_OF(pairs)));
    }
    const struct root_name root = finding_root(series, finding);
    return json_pack("{so ss so so so}", "root", json_of_text(root.name), "kind",
                     profile_root_names[root.kind], "path", json_of_text(path ? path->text : NULL),
                     "place", json_of_text(path ? path->place : NULL), "chain", chain);
}

static json_t *members_of(const struct series *series, const struct finding *finding)
{
    json_t *members = json_array();
    for (size_t i = 0; i < finding->members.count; i++) {
        const struct frame *frame = series_blamed_frame(series, finding->members.items[i].site);
        const struct pair pairs[] = {
            {"blame", json_of_text(frame->function)},
            {"file", json_of_text(frame->file)},
            {"line", whole_if(frame->line, frame->line)},
            {"bytes", whole(finding->members.items[i].bytes)},
        };
        json_array_append_new(members, object_of(pairs, COUNT_OF(pairs)));
    }
    return members;
}

static json_t *leads_json(const struct series *series, const struct leads *leads)
{
    json_t *list = json_array();
    struct frame_list frames = {0};
    for (const struct finding_lead *found = leads->items; found < leads->items + leads->count;
         found++) {
        leads_frames(series, &found->lead, &frames);
        const char **lines = report_source_read(&(struct report_source){0}, &frames);
        const struct pair pairs[] = {
            {"kind", json_string(lead_kind_names[found->lead.kind])},
            {"share", json_real(found->share)},
            {"seen", whole(found->lead.seen)},
            {"field", json_of_text(found->lead.field)},
            {"offset", whole_if(found->lead.kind != LEAD_OTHERS_FREED &&
                                    found->lead.offset != LEADS_SEVERAL_OFFSETS,
                                (double)found->lead.offset)},
            {"source", json_of_text(*lines)},
            {"stack", json_of_stack(frames.items, frames.count)},
        };
        json_array_append_new(list, object_of(pairs, COUNT_OF(pairs)));
        free((void *)lines);
    }
    vector_free(&frames);
    return list;
}

static double held_bytes(const struct series *series, const struct finding *finding)
{
    double bytes = 0;
    for (size_t i = 0; i < finding->sites.count; i++)
        bytes += series->sites.items[finding->sites.items[i]].held.bytes;
    return bytes;
}

static json_t *site_of(struct row row, struct frame_list *frames)
{
    static const char *const reach_names[] = {[REACH_LOST] = "lost", [REACH_HELD] = "held"};
    const struct series *series = row.series;
    const struct finding *finding = row.finding;
    uint32_t index = *finding->sites.items;
    const struct path *path = &series->paths.list.items[index];
    const struct frame *blamed = series_blamed_frame(series, index);
    const struct block_type type = finding_type(series, finding);
    bool is_timed = series->clock != SERIES_ORDER;
    paths_frames(&series->paths, index, frames);
    const struct leads leads = leads_of(series, finding);
    const struct pair pairs[] = {
        {"verdict", json_string(finding_verdict_names[finding->verdict])},
        {"blame", json_of_text(blamed->function)},
        {"blame_frame", json_integer(series->sites.items[index].blamed)},
        {"evidence", json_of_text(sentence_of_finding(series, finding))},
        {"live_bytes", whole(finding->live_bytes)},
        {"growth_bytes", whole(finding->growth.bytes)},
        {"reach",
         json_of_text(finding->probable_bytes ? "probably_lost" : reach_names[finding->reach])},
        {"probably_lost_bytes", whole_if(series->last.scan.cause, finding->probable_bytes)},
        {"hides_pointers", json_boolean(finding->hides_pointers)},
        {"lost_bytes", whole_if(series->last.scan.cause, finding->lost_bytes)},
        {"held_bytes", whole_if(finding->reach == REACH_HELD, held_bytes(series, finding))},
        {"dropped_at_exit",
         finding->reach == REACH_LOST ? json_boolean(finding->is_dropped_at_exit) : json_null()},
        {"type", json_of_text(type.name)},
        {"type_is_guess", type.name ? json_boolean(type.is_guess) : json_null()},
        {"holder", finding->holder ? holder_of(series, finding) : json_null()},
        {"resident_bytes",
         whole_if(!isnan(finding->resident_share), finding->resident_share * finding->live_bytes)},
        {"pinned_bytes", whole_if(!isnan(finding->resident_share), finding->pinned_bytes)},
        {"members", members_of(series, finding)},
        {"leads", leads_json(series, &leads)},
        {"references_size", whole_if(leads.count_size, (double)leads.count_size)},
        {"contents", json_of_contents(leads.contents)},
        {"bytes_per_second", real_if(is_timed, finding->growth.rate)},
        {"bytes_per_second_low", real_if(is_timed, finding->growth.rate_interval.low)},
        {"bytes_per_second_high", real_if(is_timed, finding->growth.rate_interval.high)},
        {"bytes_per_snapshot", is_timed ? NULL : real_if(true, finding->growth.rate)},
        {"bytes_per_progress", series->progress_names.count ? progress_of(series, finding) : NULL},
        {"allocated_bytes", whole_if(series->has_allocated, finding->allocated_bytes)},
        {"allocated_objects", whole_if(series->has_allocated, finding->allocated_objects)},
        {"short_lived_objects", whole_if(series->last.version, finding->short_lived_objects)},
        {"peak_bytes", whole_if(series->has_peak, finding->peak_bytes)},
        {"kind", json_string(profile_kind_names[path->kind])},
        {"thread", json_of_text(series->sites.items[index].thread)},
        {"run", whole((double)row.run)},
        {"paths", whole((double)finding->path_count)},
        {"suppression", finding->suppression ? json_of_text(finding->suppression) : NULL},
        {"suppression_source",
         finding->suppression ? json_of_text(finding->suppression_source) : NULL},
        {"stack", json_of_stack(frames->items, frames->count)},
    };
    return object_of(pairs, COUNT_OF(pairs));
}

static json_t *account_json(const struct series *series, const struct account *account)
{
    if (account->cause == CAUSE_UNKNOWN)
        return json_null();
    json_t *terms = json_pack("{so}", "bytes", whole(account->bytes)), *makers = json_array();
    for (size_t i = 0; i < TERM_COUNT; i++)
        json_object_set_new(terms, account_term_names[i], whole(account->terms[i]));
    struct frame_list frames = {0};
    for (const struct maker *maker = account->makers;
         maker < account->makers + account->maker_count; maker++) {
        paths_frames(&series->paths, maker->site, &frames);
        const struct pair pairs[] = {
            {"bytes", whole(maker->bytes)},
            {"function", json_of_text(frames.items->function)},
            {"module", json_of_text(frames.items->module)},
            {"blame", json_of_text(series_blamed_frame(series, maker->site)->function)},
            {"stack", json_of_stack(frames.items, frames.count)},
        };
        json_array_append_new(makers, object_of(pairs, COUNT_OF(pairs)));
    }
    vector_free(&frames);
    json_object_set_new(terms, "makers", makers);
    json_object_set_new(terms, "runtime",
                        json_of_text(account->runtime ? account->runtime->heap : NULL));
    return terms;
}

static json_t *run_of(const struct series *series, const struct leaks *leaks)
{
    const struct series_point *last = &series->points.items[series->points.count - 1];
    const struct series_point *point = &series->points.items[leaks->point];
    const struct series_point *figures = leaks->account.figures,
                              *measured = leaks->account.point ?: point;
    const char *signal;
    enum ending ending = series_ending(series, &signal);
    const char *program = leaks->program == PROGRAM_JOB ? "job" : leaks->program ? "service" : NULL;
    const struct pair pairs[] = {
        {"command", json_of_text(series->last.command)},
        {"pid", whole_if(series->last.pid, (double)series->last.pid)},
        {"first_file", json_of_text(series->points.items[0].source)},
        {"last_file", json_of_text(last->source)},
        {"snapshots", whole((double)series->points.count)},
        {"elapsed", real_if(series->clock != SERIES_ORDER, last->elapsed)},
        {"headline", json_of_text(sentence_headline(series, leaks))},
        {"leaked_bytes", whole(leaks->leaked_bytes)},
        {"growing_bytes", whole(leaks->growing_bytes)},
        {"unplaced_lost_bytes", whole_if(series->last.scan.cause, leaks->unplaced_bytes)},
        {"probably_lost_bytes", whole_if(series->last.scan.cause, leaks->probable_bytes)},
        {"attached", json_boolean(series->last.sampling.is_attached)},
        {"program", json_of_text(program)},
        {"drops", series->last.version ? json_of_drops(&series->last) : json_null()},
        {"smallest_leak_seen", whole_if(!isnan(leaks->smallest_seen), leaks->smallest_seen)},
        {"coverage", json_of_text(sentence_coverage(series, leaks))},
        {"live_bytes", json_integer(point->live_bytes)},
        {"rss", whole_if(measured->memory.rss, (double)measured->memory.rss)},
        {"unseen_bytes", whole_if(leaks->account.cause, leaks->account.unseen_bytes)},
        {"account", account_json(series, &leaks->account)},
        {"ending", json_of_text(series_ending_names[ending])},
        {"signal", json_of_text(signal)},
        {"allocator", json_of_text(series->last.allocator.name)},
        {"allocator_allocated", figures ? json_integer(figures->allocator_allocated) : json_null()},
        {"allocator_held", figures ? json_integer(figures->allocator_held) : json_null()},
        {"rss_cause", json_of_text(account_cause_names[leaks->account.cause])},
        {"rss_explanation", json_of_text(sentence_memory(series, leaks))},
        {"advice", json_of_text(sentence_advice(series, leaks))},
    };
    return object_of(pairs, COUNT_OF(pairs));
}

static void print_item(json_t *item, bool is_first, FILE *stream)
{
    fputs(is_first ? "\n" : ",\n", stream);
    json_dumpf(item, stream, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
    json_decref(item);
}

static int worst_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return finding_compare(a->finding, b->finding) ?: COMPARE(a->run, b->run);
}

/* One site at a time, since all of them as one tree would take far more memory than the run. */
void leaks_json_print(const struct series_list *list, const struct leaks *leaks, size_t rows,
                      FILE *stream)
{
    const struct series *series = list->items;
    size_t count = list->count;
    VECTOR(struct row) all = {0};
    for (size_t run = 0; run < count; run++)
        for (size_t i = 0; i < leaks[run].findings.count; i++)
            vector_push(&all, {&series[run], &leaks[run].findings.items[i], run});
    vector_sort(&all, worst_first);
    struct frame_list frames = {0};
    size_t next = 0, first_suppressed = 0;
    while (first_suppressed < all.count && !all.items[first_suppressed].finding->suppression)
        first_suppressed++;
    fputs("{\"sites\": [", stream);
    for (; next < first_suppressed && (!rows || next < rows); next++)
        print_item(site_of(all.items[next], &frames), !next, stream);
    fputs("\n], \"suppressed\": [", stream);
    for (next = first_suppressed; next < all.count; next++)
        print_item(site_of(all.items[next], &frames), next == first_suppressed, stream);
    fputs("\n], \"runs\": [", stream);
    for (size_t run = 0; run < count; run++)
        print_item(run_of(&series[run], &leaks[run]), !run, stream);
    fputs("\n], \"missing_processes\": [", stream);
    for (size_t i = 0; i < list->missing.count; i++) {
        const struct snapshot *missing = &list->missing.items[i];
        print_item(json_pack("{sI so so}", "pid", (json_int_t)missing->pid, "command",
                             json_of_text(missing->command), "reason",
                             json_of_text(missing->missing)),
                   !i, stream);
    }
    fputs("\n]}\n", stream);
    vector_free(&frames);
    vector_free(&all);
}
