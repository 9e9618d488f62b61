#include "analysis/rank/ranking.h"

#include <math.h>

#include "analysis/rank/pairing.h"
#include "util/intern.h"
#include "util/text.h"

/* One path's samples in one profile. */
struct tally {
    int64_t value, objects, allocated, smallest;
    double variance, allocated_variance;
    double live_bytes, young_bytes, scanned_bytes, resident_bytes;
    bool present, sampled;
};

struct side {
    const struct profile *profile;
    size_t type;
    int objects_type, allocated_type; /* -1 if there is none. */
    struct tally *tallies;
    uint32_t *path_of_sample;
};

/* The type whose name is that of `type` with one part replaced. */
static int related_type(const struct profile *profile, size_t type, const char *part,
                        const char *replacement)
{
    const char *name = profile->types.items[type].name, *found = strstr(name, part);
    if (!found)
        return -1;
    return profile_find_type(profile, intern_format("%.*s%s%s", (int)(found - name), name,
                                                    replacement, found + strlen(part)));
}

static struct error *open_side(const struct profile *profile, const char *type, struct side *side)
{
    *side = (struct side){.profile = profile};
    TRY(profile_choose_type(profile, type, &side->type));
    side->objects_type = related_type(profile, side->type, "space", "objects");
    side->allocated_type = related_type(profile, side->type, "inuse_", "alloc_");
    return NULL;
}

/* Counts the live bytes that may have been allocated after `since`. */
static void tally_ages(struct tally *tally, const struct profile *profile,
                       const struct sample *sample, double since)
{
    double width = profile->snapshot.birth_width, live = (double)sample->values[HEAP_INUSE_SPACE];
    tally->live_bytes += live;
    tally->young_bytes += live;
    for (size_t i = 0; width > 0 && i < sample->site->birth_count; i++)
        if ((double)(i + 1) * width <= since)
            tally->young_bytes -= (double)sample->site->births[i];
}

static void tally_side(struct side *side, size_t path_count, double since)
{
    const struct profile *profile = side->profile;
    side->tallies = memory_zeroed(path_count, sizeof(*side->tallies));
    for (size_t i = 0; profile && i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        struct tally *tally = &side->tallies[side->path_of_sample[i]];
        int64_t smallest = sample->site ? sample->site->smallest : sample->smallest;
        if (!tally->present || smallest < tally->smallest)
            tally->smallest = smallest;
        tally->present = true;
        tally->sampled |= !sample->exact;
        tally->value += sample->values[side->type];
        tally->variance += sample->variances ? sample->variances[side->type] : 0;
        if (side->objects_type >= 0)
            tally->objects += sample->values[side->objects_type];
        if (side->allocated_type >= 0 && sample->variances) {
            tally->allocated += sample->values[side->allocated_type];
            tally->allocated_variance += sample->variances[side->allocated_type];
        }
        if (sample->site)
            tally_ages(tally, profile, sample, since);
        if (sample->site && sample->site->reach && profile->snapshot.scan.knows_resident) {
            tally->scanned_bytes += (double)sample->site->reach->scanned_bytes;
            tally->resident_bytes += (double)sample->site->reach->resident_bytes;
        }
    }
}

/* Whether a path that the profile lacks is known not to have allocated. */
static bool is_exact(const struct profile *profile)
{
    if (profile->snapshot.version)
        return profile->snapshot.sampling.exact;
    for (size_t i = 0; i < profile->samples.count; i++)
        if (!profile->samples.items[i].exact)
            return false;
    return true;
}

/* What makes rows out of tallies. */
struct judge {
    struct ranking *ranking;
    struct side before, after;
    bool before_exact, after_exact;
    bool reversed;       /* In one run, `before` is the later snapshot. */
    bool shares_samples; /* So the rows are made of what came and what went. */
    bool has_variances;
};

static struct estimate estimate_of(const struct judge *judge, const struct side *side,
                                   uint32_t path)
{
    const struct tally *tally = &side->tallies[path];
    bool is_after = side == &judge->after;
    struct estimate estimate = {.value = (double)tally->value, .variance = tally->variance};
    bool exact = is_after ? judge->after_exact : judge->before_exact;
    unsigned kind = judge->ranking->paths.list.items[path].kind;
    estimate.sampled =
        tally->present ? tally->sampled : !exact && kind != KIND_MMAP && kind != KIND_THREAD;
    if (!estimate.sampled)
        return (struct estimate){.value = estimate.value};
    if (!tally->present)
        tally = &(is_after ? &judge->before : &judge->after)->tallies[path];
    estimate.step = interval_step(profile_longest_period(side->profile), tally->smallest,
                                  judge->ranking->type.unit == intern("bytes"));
    return estimate;
}

static void split_change(const struct judge *judge, uint32_t path, struct estimate *gain,
                         struct estimate *loss)
{
    const struct side *early = judge->reversed ? &judge->after : &judge->before;
    const struct side *late = judge->reversed ? &judge->before : &judge->after;
    struct estimate *came = judge->reversed ? loss : gain, *went = judge->reversed ? gain : loss;
    *went = estimate_of(judge, early, path);
    *came = estimate_of(judge, late, path);
    if (!judge->shares_samples)
        return;
    if (late->allocated_type < 0) {
        came->value -= went->value;
        came->variance = fmax(0, came->variance - went->variance);
        *went = (struct estimate){0};
        return;
    }
    const struct tally *first = &early->tallies[path], *last = &late->tallies[path];
    struct site_history history = {
        .live_before = *went,
        .live_after = *came,
        .allocated = fmax(0, (double)(last->allocated - first->allocated)),
        .allocated_variance = fmax(0, last->allocated_variance - first->allocated_variance),
        .young_share = last->live_bytes > 0 ? last->young_bytes / last->live_bytes : 1,
    };
    interval_split(&history, came, went);
}

static void judge_row(const struct judge *judge, struct estimate gain, struct estimate loss,
                      struct row *row)
{
    row->value = row->after - row->before;
    row->interval = (struct interval){(double)row->value, (double)row->value};
    row->certainty = !gain.sampled && !loss.sampled ? CERTAINTY_EXACT
                     : judge->has_variances         ? CERTAINTY_ESTIMATED
                                                    : CERTAINTY_UNKNOWN;
    if (row->certainty != CERTAINTY_ESTIMATED)
        return;
    if (!judge->ranking->before) {
        row->interval = interval_of(gain);
        return;
    }
    row->interval = interval_of_change(gain, loss, judge->shares_samples);
    row->within_noise = row->interval.low <= 0 && row->interval.high >= 0;
}

static int by_rank(const void *left_row, const void *right_row)
{
    const struct row *left = left_row, *right = right_row;
    return COMPARE(left->within_noise, right->within_noise)
               ?: COMPARE(llabs(right->value), llabs(left->value))
               ?: COMPARE(right->value, left->value)
               ?: COMPARE(left->path, right->path);
}

static void make_rows(const struct judge *judge)
{
    struct ranking *ranking = judge->ranking;
    struct estimate total_gain = {.sampled = !judge->after_exact};
    struct estimate total_loss = {.sampled = !judge->before_exact};
    for (uint32_t path = 0; path < ranking->paths.list.count; path++) {
        const struct tally *before = &judge->before.tallies[path];
        const struct tally *after = &judge->after.tallies[path];
        if (!before->present && !after->present)
            continue;
        struct row row = {.path = path,
                          .before = before->value,
                          .after = after->value,
                          .objects = after->objects - before->objects};
        bool is_known =
            after->scanned_bytes && !ranking->before && judge->after.type == HEAP_INUSE_SPACE;
        row.resident =
            is_known ? (double)after->value * fmin(1, after->resident_bytes / after->scanned_bytes)
                     : NAN;
        struct estimate gain, loss;
        split_change(judge, path, &gain, &loss);
        judge_row(judge, gain, loss, &row);
        if (row.value)
            vector_push(&ranking->rows, row);
        ranking->total.before += row.before;
        ranking->total.after += row.after;
        ranking->total.objects += row.objects;
        interval_add(&total_gain, gain);
        interval_add(&total_loss, loss);
    }
    judge_row(judge, total_gain, total_loss, &ranking->total);
    vector_sort(&ranking->rows, by_rank);
}

/* Gives each old sample the path that its code has in the new build. */
static void follow_moved_lines(struct judge *judge)
{
    struct paths *paths = &judge->ranking->paths;
    struct path_weights *weights = memory_zeroed(paths->list.count, sizeof(*weights));
    const struct side *sides[] = {&judge->before, &judge->after};
    for (size_t side = 0; side < COUNT_OF(sides); side++)
        for (size_t i = 0; i < sides[side]->profile->samples.count; i++) {
            struct path_weights *weight = &weights[sides[side]->path_of_sample[i]];
            weight->present[side] = true;
            weight->value[side] += sides[side]->profile->samples.items[i].values[sides[side]->type];
        }
    uint32_t *partners = pairing_match(paths, weights);
    for (size_t i = 0; i < judge->before.profile->samples.count; i++)
        judge->before.path_of_sample[i] = partners[judge->before.path_of_sample[i]];
    free(partners);
    free(weights);
}

/* Within a run, rows that read alike are told apart by their ids. */
static uint64_t row_key(const struct side *side, size_t index, bool same_run)
{
    const struct site *site = side->profile->samples.items[index].site;
    return 1 + (same_run && site ? (uint64_t)site->id : side->path_of_sample[index]);
}

/* What an abridged snapshot lacks may be in its summed row. So the other side's slight rows go
 * there too, or they would seem to have come, or to have allocated less than nothing. */
static void abridge_alike(const struct side *abridged, struct side *other, bool same_run)
{
    const struct profile *profile = abridged->profile;
    const int bytes = profile_find_type(other->profile, "alloc_space");
    if (!profile->is_abridged || bytes < 0)
        return;
    struct map listed = {0};
    uint32_t summed = 0;
    double total = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        *map_at(&listed, row_key(abridged, i, same_run)) = true;
        total += (double)sample->values[HEAP_ALLOC_SPACE];
        if (sample->site && sample->site->summed_rows)
            summed = abridged->path_of_sample[i] + 1;
    }
    for (size_t i = 0; summed && i < other->profile->samples.count; i++)
        if (!map_get(&listed, row_key(other, i, same_run)) &&
            (double)other->profile->samples.items[i].values[bytes] < total / SNAPSHOT_SLIGHT_SHARE)
            other->path_of_sample[i] = summed - 1;
    map_free(&listed);
}

static struct error *open_before(struct judge *judge, const struct profile *before)
{
    struct ranking *ranking = judge->ranking;
    const struct profile *after = ranking->after;
    TRY(open_side(before, ranking->type.name, &judge->before));
    const char *unit = before->types.items[judge->before.type].unit;
    if (unit != ranking->type.unit)
        return error_new("%s measures %s in %s, and %s in %s", before->source, ranking->type.name,
                         unit, after->source, ranking->type.unit);
    ranking->has_objects &= judge->before.objects_type >= 0;
    ranking->same_run = before->snapshot.run && before->snapshot.run == after->snapshot.run;
    ranking->rebuilt = !ranking->same_run && pairing_builds_differ(before, after);
    judge->reversed = ranking->same_run && before->snapshot.elapsed > after->snapshot.elapsed;
    /* Two different peaks share samples too, but nothing tells which. */
    judge->shares_samples =
        ranking->same_run && (judge->after.type != HEAP_PEAK_SPACE ||
                              before->snapshot.peak.elapsed == after->snapshot.peak.elapsed);
    judge->before_exact = is_exact(before);
    judge->has_variances &= before->has_variances || judge->before_exact;
    return NULL;
}

struct error *ranking_make(const struct profile *before, const struct profile *after,
                           const char *type, struct grouping grouping, struct ranking *ranking)
{
    *ranking = (struct ranking){.before = before, .after = after};
    struct judge judge = {.ranking = ranking, .before_exact = true, .after_exact = is_exact(after)};
    TRY(open_side(after, type, &judge.after));
    ranking->type = after->types.items[judge.after.type];
    ranking->has_objects = judge.after.objects_type >= 0;
    judge.has_variances = after->has_variances || judge.after_exact;
    if (before)
        TRY(open_before(&judge, before));

    judge.after.path_of_sample = paths_add_profile(&ranking->paths, after);
    if (before)
        judge.before.path_of_sample = paths_add_profile(&ranking->paths, before);
    if (ranking->rebuilt)
        follow_moved_lines(&judge);
    if (before && text_starts_with(ranking->type.name, "alloc_")) {
        abridge_alike(&judge.before, &judge.after, ranking->same_run);
        abridge_alike(&judge.after, &judge.before, ranking->same_run);
    }
    grouping_apply(grouping, after, &ranking->paths, judge.after.path_of_sample);
    if (before)
        grouping_apply(grouping, before, &ranking->paths, judge.before.path_of_sample);
    double since = before ? fmin(before->snapshot.elapsed, after->snapshot.elapsed) : 0;
    tally_side(&judge.before, ranking->paths.list.count, since);
    tally_side(&judge.after, ranking->paths.list.count, since);
    make_rows(&judge);

    free(judge.before.tallies);
    free(judge.after.tallies);
    free(judge.before.path_of_sample);
    free(judge.after.path_of_sample);
    return NULL;
}

void ranking_free(struct ranking *ranking)
{
    paths_free(&ranking->paths);
    vector_free(&ranking->rows);
}
