#include "analysis/leak/workers.h"

#include <ctype.h>

#include "util/intern.h"
#include "util/map.h"

/* A worker stands out if it holds this many times what another does, and by this much more. */
enum { ODD_FACTOR = 3, ODD_BYTES = 8 << 20 };

/* Numbers tell workers apart, as in "celery worker-3". A title such as "postgres: alice shop idle"
 * goes on to say what the process is doing just now, so only its first two words count. */
const char *workers_role(const char *title)
{
    const char *blank = strchr(title, ' ');
    const bool is_set = blank && blank > title && blank[-1] == ':';
    const char *end = is_set ? strchrnul(blank + 1, ' ') : title + strlen(title);
    VECTOR(char) letters = {0};
    for (; title < end; title++)
        if (!isdigit((unsigned char)*title))
            vector_push(&letters, *title);
    const char *role = intern_bytes(letters.items ?: "", letters.count);
    vector_free(&letters);
    return role;
}

static bool is_same_line(const struct frame *one, const struct frame *other)
{
    return one->function == other->function && one->file == other->file && one->line == other->line;
}

static bool is_news(const struct finding *finding)
{
    return finding->verdict == VERDICT_LEAK && !finding->is_minor && !finding->suppression;
}

static bool leaks_at(const struct series *series, const struct leaks *leaks,
                     const struct frame *line)
{
    for (size_t i = 0; i < leaks->findings.count; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        for (size_t j = 0; is_news(finding) && j < finding->sites.count; j++)
            if (is_same_line(series_blamed_frame(series, finding->sites.items[j]), line))
                return true;
    }
    return false;
}

/* Whether each leak of run `one` is also among those of `other`. */
static bool has_only_leaks_of(const struct series *series, const struct leaks *leaks, size_t one,
                              size_t other, double least_bytes)
{
    for (size_t i = 0; i < leaks[one].findings.count; i++) {
        const struct finding *finding = &leaks[one].findings.items[i];
        if (is_news(finding) && finding->growth.bytes >= least_bytes &&
            !leaks_at(&series[other], &leaks[other],
                      series_blamed_frame(&series[one], *finding->sites.items)))
            return false;
    }
    return true;
}

static bool stands_for(const struct series *series, const struct leaks *leaks, size_t shown,
                       size_t other)
{
    const struct leaks *ours = &leaks[shown], *theirs = &leaks[other];
    const bool has_news = leaks_has_news(&series[shown], ours);
    if (has_news != leaks_has_news(&series[other], theirs))
        return false;
    if (!has_news) {
        const int64_t large = series[shown].points.items[ours->point].live_bytes,
                      small = series[other].points.items[theirs->point].live_bytes;
        return large <= ODD_FACTOR * small || large - small < ODD_BYTES;
    }
    /* A small leak may be sampled in one worker and not in the next, but the main one may not. */
    return has_only_leaks_of(series, leaks, other, shown, 0) &&
           has_only_leaks_of(series, leaks, shown, other, ours->leaked_bytes / 2) &&
           (theirs->account.cause <= CAUSE_TRACKED ||
            theirs->account.cause == ours->account.cause) &&
           (!theirs->unplaced_bytes || ours->unplaced_bytes) &&
           (!theirs->probable_bytes || ours->probable_bytes) &&
           snapshot_lacks_blocks(&series[shown].last) == snapshot_lacks_blocks(&series[other].last);
}

/* For each run, a number that like processes share. Two runs of one program from one shell are not
 * workers, so the parent must have forked them, or be among the runs. */
static uint64_t *find_kinds(const struct series *series, size_t count)
{
    uint64_t *kinds = memory_zeroed(count, sizeof(*kinds));
    struct map is_present = {0};
    for (size_t i = 0; i < count; i++)
        *map_at(&is_present, series[i].last.pid) = true;
    for (size_t i = 0; i < count; i++) {
        const struct snapshot *last = &series[i].last;
        const bool is_worker =
            last->parent && last->command && (last->forked || map_get(&is_present, last->parent));
        kinds[i] = is_worker ? map_hash((uintptr_t)workers_role(last->command)) ^ last->parent : i;
    }
    map_free(&is_present);
    return kinds;
}

struct worker_groups workers_group(const struct series *series, const struct leaks *leaks,
                                   size_t count)
{
    struct worker_groups groups = {0};
    struct map alike = {0}, with_news = {0};
    uint64_t *kinds = find_kinds(series, count);
    size_t *order = leaks_order_runs(series, leaks, count);
    for (size_t i = 0; i < 2 * count; i++) {
        const size_t *run = &order[i % count];
        if (workers_names_leak(&leaks[*run]) != (i < count))
            continue;
        size_t at = 0;
        while (at < groups.count &&
               (kinds[*groups.items[at].runs.items] != kinds[*run] ||
                !stands_for(series, leaks, *groups.items[at].runs.items, *run)))
            at++;
        struct worker_group *group =
            at < groups.count ? &groups.items[at] : vector_extend(&groups, 1);
        vector_push(&group->runs, *run);
        ++*map_at(&alike, kinds[*run]);
        *map_at(&with_news, kinds[*run]) += leaks_has_news(&series[*run], &leaks[*run]);
    }
    for (struct worker_group *group = groups.items; group < groups.items + groups.count; group++) {
        group->alike = map_get(&alike, kinds[*group->runs.items]);
        group->alike_with_news = map_get(&with_news, kinds[*group->runs.items]);
    }
    map_free(&alike);
    map_free(&with_news);
    free(order);
    free(kinds);
    return groups;
}

void workers_free(struct worker_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++)
        vector_free(&groups->items[i].runs);
    vector_free(groups);
}
