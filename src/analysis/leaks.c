#include "analysis/leaks.h"

#include <math.h>

const char *const leaks_verdict_names[VERDICT_COUNT] = {"leak", "unsure", "plateau", "steady",
                                                        "transient"};

void leaks_history(const struct series *series, const struct finding *finding, double *live)
{
    memset(live, 0, series->points.count * sizeof(*live));
    for (size_t i = 0; i < finding->site_count; i++)
        series_add_history(series, finding->sites[i], live, NULL);
}

static double hits_at(const struct series_point *point, size_t name)
{
    return name < point->progress_count ? (double)point->progress[name] : 0;
}

double leaks_per_progress(const struct series *series, const struct finding *finding, size_t name)
{
    double hits = hits_at(&series->points.items[finding->point], name) -
                  hits_at(&series->points.items[finding->first_point], name);
    return hits > 0 ? finding->growth_bytes / hits : NAN;
}

static int worst_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return COMPARE(a->verdict, b->verdict) ?: COMPARE(b->live_bytes, a->live_bytes);
}

void leaks_analyze(const struct series *series, const struct suppressions *suppressions,
                   struct leaks *leaks)
{
    (void)suppressions;
    size_t last = series->points.count - 1;
    *leaks = (struct leaks){.point = last, .headline = "Sites that grew in the second half."};
    leaks->members = memory_zeroed(series->sites.count, sizeof(*leaks->members));
    double *live = memory_zeroed(last + 1, sizeof(*live));
    double span = series->points.items[last].elapsed - series->points.items[0].elapsed;
    for (size_t i = 0; i < series->sites.count; i++) {
        leaks->members[i] = i;
        struct finding found = {.sites = &leaks->members[i], .site_count = 1, .point = last};
        leaks_history(series, &found, live);
        found.live_bytes = live[last];
        found.growth_bytes = live[last] - live[0];
        found.rate = found.rate_low = found.rate_high = span > 0 ? found.growth_bytes / span : 0;
        bool grew = live[last] > 1.2 * live[last / 2];
        found.verdict = grew ? VERDICT_LEAK : live[last] ? VERDICT_STEADY : VERDICT_TRANSIENT;
        found.evidence = grew ? "Grew in the second half." : "Did not grow in the second half.";
        leaks->counts[found.verdict]++;
        leaks->leaked_bytes += grew ? found.growth_bytes : 0;
        vector_push(&leaks->findings, found);
    }
    free(live);
    vector_sort(&leaks->findings, worst_first);
}

void leaks_free(struct leaks *leaks)
{
    vector_free(&leaks->findings);
    free(leaks->members);
    *leaks = (struct leaks){0};
}
