#include "analysis/leak/growth.h"

#include <math.h>

/* Less growth than this in a whole run alarms nobody. */
#define LEAST_BYTES 8192.0

/* In standard deviations. A run has thousands of sites, so noise must get far to be believed. */
#define CERTAIN 4.0
#define LIKELY 3.0

/* Shares of the curve's length: a pause that counts as having stopped, and the least growth. */
#define LEAST_PAUSE 0.15
#define LEAST_STRETCH 0.2

/* The curve, with what stayed from each point on: the least of the values still to come. */
struct view {
    const struct curve *curve;
    const double *time, *bytes, *floor;
    size_t last, onset, highest;
    double length, longest_pause, largest_step, quiet_share;
};

/* The point nearest to a share of the way from `first` to the last, and not the last. */
static size_t point_at(const struct view *view, size_t first, double share)
{
    double wanted = view->time[first] + share * (view->time[view->last] - view->time[first]);
    size_t point = first;
    while (point + 1 < view->last && view->time[point] + view->time[point + 1] < 2 * wanted)
        point++;
    return point;
}

static double per_byte(const struct curve *curve, size_t point)
{
    return curve->bytes[point] > 0 ? curve->variance[point] / curve->bytes[point] : 0;
}

/* The variance of the change between two points. Samples that both hold cancel. */
static double change_variance(const struct view *view, size_t from, size_t to)
{
    const struct curve *curve = view->curve;
    double variance = fabs(curve->variance[to] - curve->variance[from]);
    if (!curve->frees)
        return variance;
    double replaced = fmin(view->bytes[from], view->bytes[to]);
    if (curve->share_before)
        replaced -= view->bytes[view->last] * curve->share_before(curve, view->time[from]);
    return variance + 2 * fmax(0, replaced) * fmin(per_byte(curve, from), per_byte(curve, to));
}

/* How many standard deviations a change is; infinite if it is exact. */
static double strength(const struct view *view, size_t from, size_t to)
{
    double change = view->bytes[to] - view->bytes[from];
    return change > 0 ? change / sqrt(change_variance(view, from, to)) : 0;
}

static double rate_between(const struct view *view, const double *clock, size_t from, size_t to)
{
    double span = clock[to] - clock[from];
    return span > 0 ? (view->bytes[to] - view->bytes[from]) / span : 0;
}

static void find_steps(struct view *view, struct growth *growth)
{
    const double *floor = view->floor;
    size_t last = view->last, middle = point_at(view, 0, 0.5);
    double late_growth = floor[last] - floor[middle], whole = floor[last] - floor[0];
    double dust = 0.02 * (late_growth > 0.01 * whole ? late_growth : whole);
    while (floor[growth->settled] < floor[last] - dust)
        growth->settled++;
    while (view->onset + 1 < last && floor[view->onset + 1] <= floor[0] + dust / 20)
        view->onset++;
    size_t risen = view->onset, doublings = 0;
    for (size_t i = view->onset + 1; i <= growth->settled; i++) {
        if (floor[i] == floor[i - 1])
            continue;
        view->longest_pause = fmax(view->longest_pause, view->time[i] - view->time[risen]);
        if (3 * (view->time[i] - view->time[0]) > view->length)
            view->largest_step = fmax(view->largest_step, floor[i] - floor[i - 1]);
        doublings = floor[i] >= 1.4 * floor[i - 1] ? doublings + 1 : 0;
        growth->rises++;
        risen = i;
    }
    if (growth->settled > view->onset)
        view->quiet_share = 1 - (double)growth->rises / (double)(growth->settled - view->onset);
    growth->doubles = doublings >= 2 && view->curve->resized;
    growth->in_bursts =
        view->quiet_share > 0.4 && pow(strength(view, 0, last), 2) > 8 * (double)growth->rises;
    double wait = view->time[view->onset] - view->time[0];
    growth->late = wait > LEAST_PAUSE * view->length && wait > 2 * view->longest_pause;
}

/* Whether the pause since the last growth is longer than its rhythm explains. */
static bool has_stopped(const struct view *view, const struct growth *growth)
{
    double settled = view->time[growth->settled], pause = view->time[view->last] - settled;
    /* What doubles after a time t doubles again at 2t. */
    if (growth->doubles)
        return pause >= settled - (growth->late ? view->time[view->onset] : 0);
    if (pause > 0.5 * view->length)
        return true;
    if (pause <= LEAST_PAUSE * view->length ||
        (growth->rises > 1 && pause <= 1.5 * view->longest_pause))
        return false;
    /* Sparse samples leave gaps by chance. */
    double samples = pow(strength(view, view->onset, growth->settled), 2);
    return view->curve->frees || samples * pause > 6 * (settled - view->time[view->onset]);
}

/* By how many standard deviations the rate after `split` falls short of the rate before it. */
static double shortfall(const struct view *view, size_t from, size_t split)
{
    size_t last = view->last;
    double early = view->time[split] - view->time[from],
           late = view->time[last] - view->time[split];
    if (early <= 0 || late <= 0)
        return 0;
    double variance =
        change_variance(view, from, last) * (1 / early + 1 / late) / (early + late) +
        view->quiet_share * pow(view->largest_step, 2) * (1 / (early * early) + 1 / (late * late));
    double fall =
        rate_between(view, view->time, from, split) - rate_between(view, view->time, split, last);
    return fall > 0 ? fall / sqrt(variance) : 0;
}

/* The rate after `split` over the rate before it, on the clock that is kinder. */
static double pace(const struct view *view, size_t from, size_t split)
{
    double best = 0;
    const double *clocks[] = {view->time, view->curve->work};
    for (size_t i = 0; i < 2 && clocks[i]; i++) {
        double before = rate_between(view, clocks[i], from, split);
        if (before > 0 || i == 0)
            best = fmax(best,
                        before > 0 ? rate_between(view, clocks[i], split, view->last) / before : 1);
    }
    return best;
}

/* For a curve that is growing at its end: a cache nears its limit ever more slowly. */
static enum shape judge_pace(const struct view *view, struct growth *growth)
{
    size_t first = growth->first, half = point_at(view, first, 0.5);
    size_t third = point_at(view, first, 1 / 3.0), two_thirds = point_at(view, first, 2 / 3.0);
    size_t three_quarters = point_at(view, first, 0.75);
    if (third == two_thirds)
        third = first;
    double late_pace = pace(view, third, two_thirds);
    double doubt = fmax(shortfall(view, first, two_thirds), shortfall(view, first, third));
    if (late_pace >= 0.6 || fmax(doubt, shortfall(view, third, two_thirds)) < 2) {
        if (doubt < 2 || fmin(pace(view, first, two_thirds), pace(view, first, third)) > 0.6)
            return SHAPE_GROWING;
        /* The start-up is no part of the leak, and no proof of it. */
        growth->first = third;
        double late = strength(view, two_thirds, view->last);
        bool fell_gradually = pace(view, first, third) < 0.3 &&
                              pace(view, point_at(view, first, 1 / 6.0), two_thirds) < 0.55;
        bool goes_on = fell_gradually ? late > 3.5 && late_pace >= 0.75
                                      : late > 2.4 && strength(view, third, view->last) > LIKELY;
        return goes_on ? SHAPE_GROWING : SHAPE_NOISY;
    }
    if (three_quarters > half && pace(view, half, three_quarters) >= 0.8 &&
        strength(view, three_quarters, view->last) > CERTAIN) {
        growth->first = half;
        return SHAPE_GROWING;
    }
    bool is_sure = fmax(doubt, shortfall(view, third, two_thirds)) > LIKELY;
    return late_pace < 0.45 && is_sure ? SHAPE_FADING : SHAPE_SLOWING;
}

/* The deepest fall from an earlier height, leaving out the start-up. */
static double deepest_fall(const struct view *view)
{
    double height = 0, fall = 0;
    for (size_t i = point_at(view, 0, 0.2); i <= view->last; i++) {
        height = fmax(height, view->bytes[i]);
        fall = fmax(fall, height - view->bytes[i]);
    }
    return fall;
}

/* SHAPE_GROWING if both the troughs and the crests rise through every quarter. */
static enum shape judge_waves(const struct view *view, double fall)
{
    double low[4], high[4];
    for (size_t quarter = 0, i = 0; quarter < 4; quarter++) {
        size_t end = quarter == 3 ? view->last : point_at(view, 0, (double)(quarter + 1) / 4);
        if (i + 1 > end)
            return SHAPE_FLAT;
        for (low[quarter] = high[quarter] = view->bytes[i]; i <= end; i++) {
            low[quarter] = fmin(low[quarter], view->bytes[i]);
            high[quarter] = fmax(high[quarter], view->bytes[i]);
        }
    }
    double rise = low[3] - low[0];
    bool is_even = true;
    for (size_t quarter = 1; quarter < 4; quarter++)
        is_even &=
            low[quarter] - low[quarter - 1] > 0.15 * rise && high[quarter] >= high[quarter - 1];
    double noise = sqrt(change_variance(view, point_at(view, 0, 0.25), view->last));
    if (is_even && low[3] - low[2] > noise &&
        low[3] - low[1] > fmax(fmax(CERTAIN * noise, fall / 2), LEAST_BYTES) &&
        high[3] - high[2] > noise)
        return SHAPE_GROWING;
    bool still_rises = low[3] - low[2] > fmax(0.15 * rise, LEAST_BYTES) && high[3] > high[2];
    return still_rises && low[3] - low[1] > fmax(2 * noise, fall / 2) ? SHAPE_NOISY : SHAPE_FLAT;
}

/* For a curve that is not growing at its end. */
static enum shape judge_bounded(const struct view *view, const struct growth *growth, double fall)
{

    if (fall > 0.4 * growth->top && (fall > CERTAIN * sqrt(view->curve->variance[view->highest]) ||
                                     !view->floor[view->last / 2]))
        return SHAPE_WAVES;
    size_t early = 0; /* Past the start-up. */
    while (view->time[early] < 0.04 * view->time[view->last])
        early++;
    bool grew = view->bytes[view->last] - view->bytes[early] > 0.1 * view->bytes[view->last];
    return grew && (!view->curve->frees || strength(view, early, view->last) > LIKELY)
               ? SHAPE_LEVELLED
               : SHAPE_FLAT;
}

/* Whether blocks pile up, so that each new sample is growth and not one that replaced another. */
static bool accumulates(const struct view *view, size_t middle)
{
    const struct curve *curve = view->curve;
    if (!curve->frees)
        return true;
    if (!curve->share_before)
        return false;
    double kept = view->bytes[view->last] * curve->share_before(curve, view->time[middle]);
    double gain = view->bytes[view->last] - kept;
    return kept > 0.2 * view->bytes[view->last] && view->bytes[middle] - kept < 0.2 * gain;
}

/* SHAPE_GROWING if the second half grew beyond doubt. */
static enum shape judge_noise(const struct view *view, size_t first, double fall)
{
    const struct curve *curve = view->curve;
    size_t middle = point_at(view, first, 0.5), last = view->last;
    double change = view->bytes[last] - view->bytes[middle];
    if (change <= 1.5 * fall)
        return SHAPE_FLAT;
    double late = strength(view, middle, last), whole = strength(view, first, last);
    if (accumulates(view, middle))
        return whole > (curve->frees ? LIKELY : 2.2) && late > 1.4 ? SHAPE_GROWING : SHAPE_NOISY;
    /* Were it flat, the earlier point would be as large, and sampled as coarsely as it was then. */
    late = fmin(late, sqrt(change / curve->interval));
    if (late > CERTAIN)
        return SHAPE_GROWING;
    return late > LIKELY || (late > 2 && whole > CERTAIN) ? SHAPE_NOISY : SHAPE_FLAT;
}

static enum shape judge(const struct view *view, struct growth *growth)
{
    size_t last = view->last, first = growth->late ? view->onset : 0;
    double fall = deepest_fall(view), rise = view->bytes[last] - view->floor[0];
    enum shape noise = judge_noise(view, first, fall);
    enum shape waves = noise != SHAPE_GROWING && fall > 0 ? judge_waves(view, fall) : SHAPE_FLAT;
    if (waves == SHAPE_GROWING || (waves == SHAPE_NOISY && noise == SHAPE_FLAT))
        return waves;
    bool doubles = growth->doubles && fall == 0 && strength(view, 0, last) > CERTAIN;
    if (rise <= 0 || has_stopped(view, growth) || (noise == SHAPE_FLAT && !doubles))
        return judge_bounded(view, growth, fall);
    double late_rise = view->bytes[last] - view->bytes[point_at(view, 0, 0.5)];
    if (!doubles && (late_rise < LEAST_BYTES / 2 || late_rise < fmin(0.005 * growth->top, 1 << 19)))
        return judge_bounded(view, growth, fall) == SHAPE_LEVELLED && rise > 4 * late_rise &&
                       rise > LEAST_BYTES
                   ? SHAPE_LEVELLED
                   : SHAPE_TINY;
    if (rise < LEAST_BYTES)
        return SHAPE_TINY;
    growth->first = first;
    if (doubles)
        return SHAPE_GROWING;
    if (growth->rises < (last < 3 ? 2 : 3) ||
        view->time[last] - view->time[first] < LEAST_STRETCH * view->length)
        return SHAPE_FEW;
    enum shape shape = judge_pace(view, growth);
    return shape == SHAPE_GROWING ? noise : shape;
}

/* For a curve with waves, whose ends say little: least squares, as bytes over the stretch. */
static double fit_change(const struct view *view, size_t first, double *variance)
{
    double count = (double)(view->last - first + 1), mean_time = 0, mean_bytes = 0;
    for (size_t i = first; i <= view->last; i++) {
        mean_time += view->time[i] / count;
        mean_bytes += view->bytes[i] / count;
    }
    double spread = 0, product = 0, scatter = 0;
    for (size_t i = first; i <= view->last; i++) {
        double time = view->time[i] - mean_time, bytes = view->bytes[i] - mean_bytes;
        spread += time * time;
        product += time * bytes;
        scatter += bytes * bytes;
    }
    double span = view->time[view->last] - view->time[first];
    double residue = fmax(0, scatter - product * product / spread) / (count - 2);
    *variance = fmax(*variance, residue / spread * span * span);
    return product / spread * span;
}

static void measure_rate(const struct view *view, struct growth *growth)
{
    size_t first = growth->first, last = view->last;
    double span = view->time[last] - view->time[first];
    if (span <= 0)
        return;
    double change = view->bytes[last] - view->bytes[first];
    double variance = change_variance(view, first, last);
    if (growth->shape == SHAPE_GROWING && last - first >= 4 && deepest_fall(view) > 0.05 * change)
        change = fit_change(view, first, &variance);
    struct interval interval = {change - 1.96 * sqrt(variance), change + 1.96 * sqrt(variance)};
    if (growth->shape == SHAPE_GROWING || (!view->curve->frees && change > 0))
        interval = interval_of((struct estimate){.value = change, .variance = variance});
    growth->rate = change / span;
    growth->rate_interval = (struct interval){interval.low / span, interval.high / span};
}

struct growth growth_of(const struct curve *curve, double *scratch)
{
    size_t last = curve->count - 1;
    struct view view = {curve, curve->time, curve->bytes, scratch, .last = last, .highest = last};
    view.length = curve->time[last] - curve->time[0];
    struct growth growth = {0};
    scratch[last] = curve->bytes[last];
    for (size_t i = last; i--;) {
        scratch[i] = curve->bytes[i] < scratch[i + 1] ? curve->bytes[i] : scratch[i + 1];
        view.highest = curve->bytes[i] > curve->bytes[view.highest] ? i : view.highest;
    }
    growth.top = curve->bytes[view.highest];
    if (growth.top == scratch[0])
        return growth;
    find_steps(&view, &growth);
    growth.shape = judge(&view, &growth);
    if (growth.shape <= SHAPE_FADING)
        growth.first = point_at(&view, 0, 2 / 3.0); /* Its rate is what it does now. */
    measure_rate(&view, &growth);
    return growth;
}
