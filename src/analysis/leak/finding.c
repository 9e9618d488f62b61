#include "analysis/leak/finding.h"

#include <math.h>

const char *const finding_verdict_names[VERDICT_COUNT] = {"leak",    "growing", "unsure",
                                                          "plateau", "steady",  "transient"};

void finding_history(const struct series *series, const struct finding *finding, double *live)
{
    struct timeline timeline = timeline_of(series);
    struct history history = history_of(&timeline, finding->sites.items, finding->sites.count);
    memcpy(live, history.live, series->points.count * sizeof(*live));
    if (finding->part != PART_ALL && !finding->pooled_bytes && !finding->is_dropped_at_exit)
        history_part(&history, finding->part, series->points.count, live);
    history_free(&history);
    timeline_free(&timeline);
}

static double hits_at(const struct series_point *point, size_t name)
{
    return name < point->progress_count ? (double)point->progress[name] : 0;
}

double finding_per_progress(const struct series *series, const struct finding *finding, size_t name)
{
    const struct series_point *last = &series->points.items[finding->growth.last], *first = last;
    while (first > series->points.items && first[-1].elapsed >= finding->growth.since)
        first--;
    double hits = hits_at(last, name) - hits_at(first, name);
    if (hits > 0)
        return finding->growth.rate * (last->elapsed - first->elapsed) / hits;
    return first == last && hits_at(last, name) > 0 ? finding->growth.bytes / hits_at(last, name)
                                                    : NAN;
}

double finding_importance(const struct finding *finding)
{
    /* Memory that was never touched costs no RAM. */
    double share = finding->reach == REACH_LOST || isnan(finding->resident_share)
                       ? 1
                       : finding->resident_share;
    if (finding->verdict <= VERDICT_UNSURE)
        return share * (finding->growth.bytes > 0 ? finding->growth.bytes
                                                  : fmax(finding->live_bytes, finding->peak_bytes));
    return finding->verdict == VERDICT_TRANSIENT ? finding->allocated_bytes
                                                 : share * finding->live_bytes;
}

bool finding_rises(const struct finding *finding)
{
    return finding->growth.shape == SHAPE_GROWING &&
           (finding->observed == BASIS_TREND || finding->observed == BASIS_AGES);
}

struct block_type finding_type(const struct series *series, const struct finding *finding)
{
    struct map bytes_of_type = {0};
    struct block_type best = {0};
    uint64_t all = 0, most = 0;
    for (size_t i = 0; i < finding->path_count; i++) {
        const struct series_site *site = &series->sites.items[finding->sites.items[i]];
        const uint64_t bytes =
            change_log_bounded(site->held.bytes + site->lost.bytes + site->lost.probable_bytes);
        all += bytes;
        const uint64_t sum =
            site->type.name ? *map_at(&bytes_of_type, (uintptr_t)site->type.name) += bytes : 0;
        if (sum > most) {
            most = sum;
            best = site->type;
        }
    }
    map_free(&bytes_of_type);
    return 2 * most > all ? best : (struct block_type){0};
}

const struct holder_path *finding_path(const struct series *series, const struct finding *finding)
{
    const struct holder *best = finding->holder;
    double most = 0;
    for (size_t i = 0; best && i < finding->path_count; i++) {
        const struct series_held *held = &series->sites.items[finding->sites.items[i]].held;
        if (held->holder.path.text && held->bytes > most) {
            most = held->bytes;
            best = &held->holder;
        }
    }
    return best && best->path.text ? &best->path : NULL;
}

struct root_name finding_root(const struct series *series, const struct finding *finding)
{
    const struct holder *holder = finding->holder;
    const struct holder_path *path = finding_path(series, finding);
    if (path && (path->kind != holder->kind || (path->kind != ROOT_STACK && path->variable)))
        return (struct root_name){path->kind, path->kind == ROOT_STACK ? NULL : path->variable};
    /* Outside the program's own thread-locals, the name is the thread's. */
    const bool is_threads = holder->kind == ROOT_THREAD_LOCAL && holder->module == NO_MODULE;
    return (struct root_name){holder->kind, is_threads ? NULL : holder->name};
}

const struct chain_link *finding_container(const struct holder *holder)
{
    enum { SMALLEST_CONTAINER = 4096 };
    const struct chain_link *largest = NULL;
    for (size_t i = 0; i < holder->link_count; i++)
        if (holder->chain[i].size >= (largest ? largest->size : SMALLEST_CONTAINER))
            largest = &holder->chain[i];
    return largest;
}

void finding_scale(struct finding *finding, double factor)
{
    struct growth *growth = &finding->growth;
    finding->live_bytes *= factor;
    growth->bytes *= factor;
    growth->rate *= factor;
    growth->rate_interval.low *= factor;
    growth->rate_interval.high *= factor;
}

/* The error is in the blocks that stayed, which may be a small part of a peak. */
void finding_recount_peak(struct finding *finding, double sampled, double counted)
{
    if (sampled <= 0)
        return;
    finding->peak_error = (counted - sampled) * fmin(1, finding->peak_bytes / sampled);
    finding->peak_bytes += finding->peak_error;
}

bool finding_is_urgent(const struct finding *finding)
{
    return finding->verdict == VERDICT_LEAK && !finding->is_dropped_at_exit && !finding->is_minor;
}

/* A leak that goes on comes before one that happened once, and that before the harmless ones. */
static int rank_of(const struct finding *finding)
{
    if (finding->verdict != VERDICT_LEAK)
        return 0;
    bool is_once = finding->basis == BASIS_LOST && finding->growth.shape <= SHAPE_FADING;
    return finding->is_minor ? 3 : finding->is_dropped_at_exit ? 2 : is_once;
}

int finding_compare(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return COMPARE(!!a->suppression, !!b->suppression) ?: COMPARE(a->verdict, b->verdict)
        ?: COMPARE(rank_of(a), rank_of(b))
        ?: COMPARE(finding_importance(b), finding_importance(a)) ?: COMPARE(*a->sites.items, *b->sites.items);
}

void finding_free(struct finding *finding)
{
    vector_free(&finding->sites);
    vector_free(&finding->members);
}
