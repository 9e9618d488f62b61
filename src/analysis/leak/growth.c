#include "analysis/leak/growth.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/leak/model.h"
#include "util/memory.h"

/* The samples that the model needs; see growth_least_seen. The tests measure both. */
enum { SAMPLES_TO_SEE = 64, SAMPLES_TO_NOTICE = 20 };

struct fit {
    const struct curve *curve;
    double *floor; /* The least from each point on: the bytes that came and stayed. */
    size_t last;
    double length;
    double fall;  /* The deepest drop after the start-up. */
    double noise; /* The standard deviation that replaced samples give to a change. */
};

/* The point nearest to a share of the way from `first` to `last`, but not `last`. */
static size_t point_at(const double *time, size_t first, size_t last, double share)
{
    double wanted = time[first] + share * (time[last] - time[first]);
    while (first + 1 < last && time[first] + time[first + 1] < 2 * wanted)
        first++;
    return first;
}

static double change_variance(const struct fit *fit, size_t from, size_t to)
{
    return fabs(fit->curve->variance[to] - fit->curve->variance[from]) + fit->noise * fit->noise;
}

/* How many samples a rise of the floor is worth; infinite if it is exact. */
static double samples_in(const struct fit *fit, size_t from, size_t to)
{
    double rise = fit->floor[to] - fit->floor[from];
    return rise > 0 ? rise * rise / change_variance(fit, from, to) : 0;
}

static double centroid_on(const struct fit *fit, const double *clock, size_t from, size_t to)
{
    double sum = 0, scale = (clock[to] - clock[from]) * (fit->floor[to] - fit->floor[from]);
    for (size_t i = from + 1; i <= to; i++)
        sum += (fit->floor[i] - fit->floor[i - 1]) * ((clock[i - 1] + clock[i]) / 2 - clock[from]);
    return scale > 0 ? sum / scale : 0;
}

/* The mean time at which the bytes came, by the clock and by the work done. A leak slows down with
 * the load, so the later of the two counts. The times of n samples that fall evenly have a mean
 * with a variance of 1 / 12n, and the interval is two deviations. */
static struct interval centroid_of(const struct fit *fit, size_t from, size_t to)
{
    const struct curve *curve = fit->curve;
    double centroid = centroid_on(fit, curve->time, from, to);
    if (curve->work)
        centroid = fmax(centroid, centroid_on(fit, curve->work, from, to));
    double margin = 2 / sqrt(12 * samples_in(fit, from, to));
    return (struct interval){centroid - margin, centroid + margin};
}

/* The points at which the floor rose by a step. */
struct steps {
    size_t count, last;
    size_t onset;         /* The point before the first step that is not the start-up's. */
    double wait, longest; /* The pause up to the onset, and the longest between steps after it. */
};

static struct steps find_steps(const struct fit *fit, double height)
{
    const double *time = fit->curve->time;
    double level = fit->floor[fit->last], start_up = time[0] + fit->length * WARM_UP / 2;
    struct steps steps = {0};
    size_t later = 0, start_up_end = 0;
    for (size_t i = fit->last; i > 0; i--) {
        if (fit->floor[i - 1] >= level - height)
            continue;
        level = fit->floor[i - 1];
        steps.last = steps.count++ ? steps.last : i;
        if (time[i] < start_up) {
            start_up_end = start_up_end ?: i;
            continue;
        }
        steps.longest = later ? fmax(steps.longest, time[later] - time[i]) : 0;
        steps.onset = i - 1;
        later = i;
    }
    steps.wait = time[steps.onset] - time[start_up_end];
    return steps;
}

/* Whether a pause is more than the rhythm of the steps, or chance, explains. What doubles in size
 * also doubles its pauses. */
static bool is_a_break(const struct fit *fit, const struct steps *steps, double pause)
{
    return pause > LEAST_PAUSE * fit->length && pause >= 2 * steps->longest;
}

/* For a curve that is not rising at its end. */
static enum shape bounded_shape(const struct fit *fit)
{
    const double *bytes = fit->curve->bytes, *variance = fit->curve->variance;
    size_t top = 0, last = fit->last;
    for (size_t i = 1; i <= last; i++)
        top = bytes[i] > bytes[top] ? i : top;
    if (fit->fall > bytes[top] / 2 &&
        (fit->fall > SURE_MARGIN * sqrt(variance[top]) || !fit->floor[last / 2]))
        return SHAPE_WAVES;
    size_t early = 0;
    while (fit->curve->time[early] < SOME * fit->curve->time[last])
        early++;
    double rise = bytes[last] - bytes[early];
    if (rise <= fmax(fmax(SOME * bytes[last], LEAST_BYTES), SURE_MARGIN * fit->noise))
        return SHAPE_FLAT;
    /* It has stopped only if the second half surely rose by less than the first. */
    double late_rise = bytes[last] - bytes[point_at(fit->curve->time, 0, last, 0.5)];
    return fit->noise && late_rise + fit->noise > rise / 2 ? SHAPE_NOISY : SHAPE_LEVELLED;
}

/* For a curve that is rising at its end. A cache nears its limit ever more slowly. */
static enum shape pace_shape(const struct fit *fit, size_t end, struct growth *growth)
{
    size_t warm = point_at(fit->curve->time, growth->first, end, WARM_UP);
    struct interval whole = centroid_of(fit, growth->first, end),
                    late = centroid_of(fit, warm, end);
    if (whole.high < UNBOUNDED_CENTROID) {
        growth->first = warm;
        growth->is_slowing = late.high < EVEN_CENTROID;
    }
    if (late.high < EVEN_CENTROID && late.low + late.high < UNBOUNDED_CENTROID + LEVELLING_CENTROID)
        return SHAPE_FADING;
    if (late.high < UNBOUNDED_CENTROID)
        return SHAPE_SLOWING;
    return fmax(whole.low, late.low) > LEVELLING_CENTROID ? SHAPE_GROWING : SHAPE_NOISY;
}

static enum shape shape_of(const struct fit *fit, struct growth *growth)
{
    const double *time = fit->curve->time, *floor = fit->floor;
    size_t last = fit->last, warm = point_at(time, 0, last, WARM_UP);
    double rise = floor[last] - floor[point_at(time, 0, last, 0.5)];
    double risen = floor[last] - floor[warm];
    if (rise <= LEAST_BYTES / 2 || floor[last] - floor[0] <= LEAST_BYTES ||
        rise <= DOUBT_MARGIN * fit->noise || risen <= WAVE_MARGIN * fit->fall)
        return bounded_shape(fit);

    struct steps steps = find_steps(fit, fmax(SOME * risen, DOUBT_MARGIN * fit->noise));
    growth->is_late = is_a_break(fit, &steps, steps.wait);
    growth->first = growth->is_late ? steps.onset : 0;
    double samples = samples_in(fit, growth->first, last);
    double pause = time[last] - time[steps.last], stretch = time[steps.last] - time[growth->first];
    if (is_a_break(fit, &steps, pause))
        return fit->noise || samples * pause > FEW * stretch ? bounded_shape(fit) : SHAPE_NOISY;
    if (samples <= FEW)
        return SHAPE_NOISY;

    growth->is_certain = rise > SURE_MARGIN * fit->noise;
    if (!growth->is_certain)
        return SHAPE_NOISY;
    if (steps.count < (last >= FEW ? 3 : 2) || stretch <= LEAST_PAUSE * fit->length)
        return SHAPE_BRIEF;
    /* Growth that comes in bursts is measured up to the last one, since the next is due. */
    growth->has_pauses = steps.count + 1 < last && steps.longest > LEAST_PAUSE * fit->length &&
                         samples > FEW * (double)steps.count;
    return pace_shape(fit, growth->has_pauses ? steps.last : last, growth);
}

static void measure_rate(const struct fit *fit, struct growth *growth)
{
    const double *time = fit->curve->time, *bytes = fit->curve->bytes;
    size_t first = growth->first, last = fit->last;
    double span = time[last] - time[first], change = bytes[last] - bytes[first];
    if (span <= 0)
        return;
    /* Each end may lie anywhere on a wave. */
    double variance = change_variance(fit, first, last) + fit->fall * fit->fall / 6;
    struct interval interval =
        change > 0
            ? interval_of((struct estimate){.value = change, .variance = variance})
            : interval_of_change((struct estimate){0},
                                 (struct estimate){.value = -change, .variance = variance}, true);
    growth->rate = change / span;
    growth->rate_interval = (struct interval){interval.low / span, interval.high / span};
    growth->bytes = change;
    if (growth->shape == SHAPE_LEVELLED || growth->shape == SHAPE_FADING)
        growth->bytes = bytes[last] - bytes[0];
    /* Growth before the measured stretch is extrapolated, up to the bytes that were live when the
     * stretch began. A slowing curve grew faster then: a square root gains 1.4 times as much in the
     * warm-up as after it. */
    double earlier = growth->is_slowing ? 2 * change : growth->rate * time[first];
    if (growth->shape > SHAPE_FADING && !growth->is_late)
        growth->bytes += fmin(bytes[first], earlier);
}

static struct growth fit_curve(const struct curve *curve)
{
    const double *bytes = curve->bytes;
    size_t last = curve->count - 1, half = point_at(curve->time, 0, last, 0.5);
    struct fit fit = {curve, memory_zeroed(curve->count, sizeof(double)), last,
                      .length = curve->time[last] - curve->time[0]};
    size_t started = point_at(curve->time, 0, last, WARM_UP / 2);
    fit.floor[last] = bytes[last];
    for (size_t i = last; i--;) {
        fit.floor[i] = fmin(bytes[i], fit.floor[i + 1]);
        fit.fall = i >= started ? fmax(fit.fall, bytes[i] - fit.floor[i]) : fit.fall;
    }
    /* A flat curve would have held the final bytes at half time, sampled at the interval of that
     * time. */
    double early_variance = fmax(curve->variance[half], bytes[last] * curve->early_step);
    fit.noise = sqrt(curve->turnover * (early_variance + curve->variance[last]));

    struct growth growth = {.last = last};
    growth.shape = shape_of(&fit, &growth);
    growth.is_old =
        !growth.is_late && centroid_of(&fit, started, last).high < 1 - LEVELLING_CENTROID;
    struct interval pace = centroid_of(&fit, 0, last);
    growth.is_even = pace.low + pace.high > EVEN_CENTROID + UNBOUNDED_CENTROID;
    if (growth.shape <= SHAPE_FADING) /* Its rate is what it does now. */
        growth.first = point_at(curve->time, 0, last, 1 - WARM_UP);
    size_t settled = 0;
    while (bytes[settled] < (1 - SOME / 2) * bytes[last] - fit.noise)
        settled++;
    growth.settled = curve->time[settled];
    growth.since = curve->time[growth.first];
    measure_rate(&fit, &growth);
    free(fit.floor);
    return growth;
}

static struct growth fit_stretch(struct curve curve, size_t first, size_t last)
{
    return fit_curve(&(struct curve){curve.time + first, curve.bytes + first,
                                     curve.variance + first, .count = last - first + 1,
                                     curve.turnover, curve.early_step});
}

/* Whether a line that has freed nothing for most of the run has begun to free as much as it takes.
 * Until then a cache cannot be told from a leak, and from then on it cannot be taken for one. */
static enum shape shape_after_filling(const struct curve *curve, struct growth *growth)
{
    const double *freed = curve->freed, *bytes = curve->bytes;
    size_t last = curve->count - 1, full = 0;
    while (full < last && freed[full] <= TRIFLE * bytes[last])
        full++;
    bool frees_old =
        curve->turnover * bytes[point_at(curve->time, 0, last, MOST)] > MOST * freed[last];
    if (curve->time[full] < MOST * curve->time[last] || freed[last] < SOME / 2 * bytes[last] ||
        !frees_old)
        return SHAPE_GROWING;
    double replaced = freed[last] - freed[full];
    double noise = sqrt(2 * replaced * curve->variance[last] / bytes[last]);
    if (bytes[last] - bytes[full] > MOST * replaced + DOUBT_MARGIN * noise)
        return SHAPE_GROWING;
    growth->settled = curve->time[full];
    return replaced ? SHAPE_CAPPED : SHAPE_BRIEF;
}

/* A line that slows down with the load has not stopped by itself. If it still keeps as much for
 * each unit of work as before, it goes on growing. If there is too little work to tell, the busy
 * stretch must speak for the run. */
static struct growth follow_load(const struct curve *curve, struct growth whole)
{
    const double *bytes = curve->bytes, *load = curve->load;
    size_t last = curve->count - 1, quiet = curve->quiet, half = quiet / 2;
    double gained = bytes[last] - bytes[quiet];
    double expected = (bytes[quiet] - bytes[half]) * (load[last] - load[quiet]) /
                      fmax(1, load[quiet] - load[half]);
    double noise = sqrt(fmax(0, expected) * curve->variance[quiet] / fmax(1, bytes[quiet]) +
                        2 * curve->turnover * curve->variance[quiet]);
    struct growth busy = fit_stretch(*curve, 0, quiet),
                  after = fit_stretch(*curve, quiet + (quiet + FEW < last), last);
    bool goes_on = after.shape > SHAPE_FADING && after.is_even && gained > MOST * expected;
    bool is_idle = fabs(gained - expected) < fmax(DOUBT_MARGIN * noise, TRIFLE * bytes[quiet]) &&
                   expected < SOME * bytes[quiet];
    /* What looks like a start-up before a small leak was a rush, if it kept the same share. */
    if (whole.shape == SHAPE_GROWING) {
        if (goes_on && MOST * gained < expected && gained < MOST * (load[last] - load[quiet]))
            whole.bytes =
                fmax(whole.bytes,
                     bytes[last] - (busy.shape == SHAPE_GROWING ? bytes[quiet] - busy.bytes : 0));
        return whole;
    }
    double share = curve->time[quiet] / curve->time[last];
    if (busy.shape < SHAPE_BRIEF || !(goes_on || (is_idle && share > LEAST_PAUSE)))
        return whole;
    if (busy.shape != SHAPE_GROWING || (!goes_on && share < MOST + 2 * SOME))
        busy.shape = SHAPE_IDLE;
    busy.bytes += fmax(0, gained);
    busy.follows_load = goes_on;
    return busy;
}

struct growth growth_of(const struct curve *curve)
{
    struct growth growth = fit_curve(curve);
    if (growth.shape > SHAPE_FADING && curve->freed) {
        enum shape shape = shape_after_filling(curve, &growth);
        if (shape == SHAPE_CAPPED)
            return (struct growth){shape, .last = growth.last, .settled = growth.settled,
                                   .bytes = growth.bytes};
        growth.shape = shape < growth.shape ? shape : growth.shape;
    }
    return curve->quiet ? follow_load(curve, growth) : growth;
}

double growth_least_seen(double weight)
{
    return fmax(2 * LEAST_BYTES, SAMPLES_TO_SEE * weight);
}

double growth_least_noticed(double weight)
{
    return SAMPLES_TO_NOTICE * weight;
}
