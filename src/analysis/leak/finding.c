#include "analysis/leak/finding.h"

#include <math.h>

const char *const finding_verdict_names[VERDICT_COUNT] = {"leak",    "growing", "unsure",
                                                          "plateau", "steady",  "transient"};

void finding_history(const struct series *series, const struct finding *finding, double *live)
{
    memset(live, 0, series->points.count * sizeof(*live));
    for (size_t i = 0; i < finding->sites.count; i++)
        series_add_history(series, finding->sites.items[i], live, NULL);
}

static double hits_at(const struct series_point *point, size_t name)
{
    return name < point->progress_count ? (double)point->progress[name] : 0;
}

double finding_per_progress(const struct series *series, const struct finding *finding, size_t name)
{
    const struct series_point *last = &series->points.items[finding->last_point], *first = last;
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

bool finding_is_urgent(const struct finding *finding)
{
    return finding->verdict == VERDICT_LEAK && !finding->is_dropped_at_exit && !finding->is_minor;
}

int finding_compare(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return COMPARE(!!a->suppression, !!b->suppression) ?: COMPARE(a->verdict, b->verdict)
        ?: COMPARE(a->is_dropped_at_exit, b->is_dropped_at_exit)
        ?: COMPARE(finding_importance(b), finding_importance(a)) ?: COMPARE(*a->sites.items, *b->sites.items);
}

void finding_free(struct finding *finding)
{
    vector_free(&finding->sites);
    vector_free(&finding->members);
}
