#include "analysis/causal/gains.h"
#include "util/vector.h"

#include <math.h>

const char *const gains_effect_names[] = {"gain", "unsure", "none", "loss"};

/* A gain below this is not worth a change. */
#define LEAST_GAIN 0.02
/* A group's variance is pooled with the whole curve's, which weighs as this many experiments. */
#define BORROWED_EXPERIMENTS 2
/* Disturbed experiments are left out only if this many others remain. */
#define LEAST_QUIET 9
/* Speed-ups are told apart to one part in this. */
#define SPEEDUP_STEPS 10000

/* One experiment at one point: `time` was spent on `count` visits or operations. */
struct trial {
    struct coz_line line;
    const char *point;
    bool is_latency;
    long speedup;
    double time, count;
};

NAMED_VECTOR(trials, struct trial);

/* Trials that are taken together. Their cost is the sum of times over the sum of counts. */
struct group {
    size_t size;
    double time, count;
    double time_squares, products, count_squares;
    /* If it spans several speed-ups: the part of its scatter that they explain. */
    double explained_squares, explained_freedom;
};

static void group_add(struct group *group, const struct trial *trial)
{
    group->size++;
    group->time += trial->time;
    group->count += trial->count;
    group->time_squares += trial->time * trial->time;
    group->products += trial->time * trial->count;
    group->count_squares += trial->count * trial->count;
}

static double cost_of(const struct group *group)
{
    return group->time / group->count;
}

/* The sum of (time - cost * count)^2. */
static double residual_squares(const struct group *group)
{
    double cost = cost_of(group);
    return fmax(0, group->time_squares - group->explained_squares - 2 * cost * group->products +
                       cost * cost * group->count_squares);
}

static double freedom_of(const struct group *group)
{
    return (double)group->size - 1 - group->explained_freedom;
}

/* The scatter within all the groups of a curve. */
struct scatter {
    double squares, freedom;
};

static void scatter_add(struct scatter *scatter, const struct group *group)
{
    scatter->squares += residual_squares(group);
    scatter->freedom += freedom_of(group);
}

struct uncertainty {
    double variance, freedom;
};

/* Of a group's cost. */
static struct uncertainty uncertainty_of(const struct group *group, struct scatter scatter)
{
    double own = freedom_of(group);
    double borrowed = fmin(BORROWED_EXPERIMENTS, scatter.freedom - own);
    double each =
        (residual_squares(group) + borrowed * scatter.squares / scatter.freedom) / (own + borrowed);
    return (struct uncertainty){each * (double)group->size / (group->count * group->count),
                                own ? own + borrowed : scatter.freedom};
}

/* The 97.5th percentile of Student's t, within 1% at whole numbers. */
static double student(double freedom)
{
    if (freedom < 2)
        return 12.71 - (freedom - 1) * (12.71 - 4.3);
    return 1.96 + 2.37 / freedom + 2.6 / pow(freedom, 2) + 4 / pow(freedom, 3);
}

static struct gain_point compare(const struct group *group, const struct group *baseline,
                                 struct scatter scatter)
{
    double ratio = cost_of(group) / cost_of(baseline), margin = NAN;
    if (scatter.freedom > 0) {
        struct uncertainty own = uncertainty_of(group, scatter);
        struct uncertainty base = uncertainty_of(baseline, scatter);
        base.variance *= ratio * ratio;
        double variance = own.variance + base.variance;
        /* Welch and Satterthwaite's degrees of freedom. */
        double freedom = 1 / (pow(own.variance / variance, 2) / own.freedom +
                              pow(base.variance / variance, 2) / base.freedom);
        margin =
            student(fmax(1, fmin(freedom, scatter.freedom))) * sqrt(variance) / cost_of(baseline);
    }
    double gain = 1 - ratio;
    return (struct gain_point){.gain = gain,
                               .low = gain - margin,
                               .high = gain + margin > 1 ? 1 : gain + margin,
                               .experiments = group->size};
}

static int compare_lines(struct coz_line left, struct coz_line right)
{
    return strcmp(left.file, right.file) ?: COMPARE(left.number, right.number);
}

static int compare_points(const struct trial *left, const struct trial *right)
{
    return strcmp(left->point, right->point) ?: COMPARE(left->is_latency, right->is_latency);
}

static int compare_curves_of(const struct trial *left, const struct trial *right)
{
    return compare_points(left, right) ?: compare_lines(left->line, right->line);
}

static int compare_trials(const void *left, const void *right)
{
    const struct trial *first = left, *second = right;
    return compare_curves_of(first, second) ?: COMPARE(first->speedup, second->speedup);
}

/* The end of the run of trials that `order` finds equal to the first. */
static const struct trial *end_of_run(const struct trial *first, const struct trial *end,
                                      int (*order)(const struct trial *, const struct trial *))
{
    const struct trial *trial = first;
    while (trial < end && order(first, trial) == 0)
        trial++;
    return trial;
}

/* `all` is the experiments with a speed-up, and `within` their scatter at each. */
static enum gain_effect judge(struct group all, struct scatter within, const struct group *baseline,
                              struct gain_point best, double core_wait)
{
    if (all.size < 2 || baseline->size < 2)
        return EFFECT_UNSURE;
    /* With too few repeats, the curve's slope stays in the scatter, which widens the interval. */
    if (within.freedom >= BORROWED_EXPERIMENTS) {
        all.explained_freedom = freedom_of(&all) - within.freedom;
        all.explained_squares = residual_squares(&all) - within.squares;
    }
    struct scatter scatter = {0};
    scatter_add(&scatter, baseline);
    scatter_add(&scatter, &all);
    struct gain_point overall = compare(&all, baseline, scatter);
    /* Pauses change who waits for a core, which alone can move a result by as much as the wait. */
    double least = fmax(core_wait, 0);
    if (overall.low > least && best.gain >= LEAST_GAIN)
        return EFFECT_GAIN;
    if (overall.high < -least && overall.gain <= -LEAST_GAIN)
        return EFFECT_LOSS;
    return overall.high < LEAST_GAIN ? EFFECT_NONE : EFFECT_UNSURE;
}

static bool is_usable(const struct group *baseline)
{
    /* A point that most experiments never reach has no cost to speak of. */
    return baseline->count >= (double)baseline->size && baseline->time >= 1;
}

/* The trials are one curve's. A line without a baseline of its own has that of all the lines. */
static void add_curve(struct gains *gains, const struct trial *first, const struct trial *end,
                      const struct group *common_baseline)
{
    struct level {
        long speedup;
        struct group group;
    };
    VECTOR(struct level) levels = {0};
    struct group baseline = {0}, all = {0};
    for (const struct trial *trial = first; trial < end; trial++) {
        if (trial->speedup && (trial == first || trial[-1].speedup != trial->speedup))
            vector_push(&levels, {.speedup = trial->speedup});
        group_add(trial->speedup ? &all : &baseline, trial);
        if (trial->speedup && levels.count)
            group_add(&levels.items[levels.count - 1].group, trial);
    }
    if (!baseline.size)
        baseline = *common_baseline;
    if (!is_usable(&baseline) || all.count < 1) {
        vector_free(&levels);
        return;
    }

    struct scatter within = {0};
    for (size_t i = 0; i < levels.count; i++)
        if (levels.items[i].group.count >= 1)
            scatter_add(&within, &levels.items[i].group);
    struct scatter scatter = within;
    scatter_add(&scatter, &baseline);
    struct gain_curve curve = {.line = first->line,
                               .point = first->point,
                               .is_latency = first->is_latency,
                               .baseline = cost_of(&baseline),
                               .experiments = end - first,
                               .best.gain = -INFINITY};
    vector_push(&curve.points, {.experiments = baseline.size});
    for (size_t i = 0; i < levels.count; i++) {
        if (levels.items[i].group.count < 1)
            continue;
        struct gain_point point = compare(&levels.items[i].group, &baseline, scatter);
        point.speedup = (double)levels.items[i].speedup / SPEEDUP_STEPS;
        vector_push(&curve.points, point);
        if (point.gain > curve.best.gain)
            curve.best = point;
    }
    vector_free(&levels);
    curve.effect = judge(all, within, &baseline, curve.best, gains->core_wait);
    if (curve.points.count > 1)
        vector_push(&gains->curves, curve);
    else
        vector_free(&curve.points);
}

static bool is_disturbed(const struct coz_experiment *experiment)
{
    return experiment->core_wait > GAINS_MOST_CORE_WAIT;
}

static void collect_trials(const struct coz_profile *profile, struct gains *gains,
                           struct trials *trials)
{
    for (size_t i = 0; i < profile->experiments.count; i++)
        gains->disturbed += is_disturbed(&profile->experiments.items[i]);
    size_t quiet = profile->experiments.count - gains->disturbed;
    gains->is_too_busy = gains->disturbed > quiet;
    gains->omits_disturbed = gains->disturbed && !gains->is_too_busy && quiet >= LEAST_QUIET;
    for (size_t i = 0; i < profile->readings.count; i++)
        gains->lacks_in_flight |= profile->readings.items[i].in_flight < 0;

    double waits = 0, measured = 0;
    for (size_t i = 0; i < profile->experiments.count; i++) {
        const struct coz_experiment *experiment = &profile->experiments.items[i];
        if (gains->omits_disturbed && is_disturbed(experiment))
            continue;
        waits += fmax(experiment->core_wait, 0);
        measured += experiment->core_wait >= 0;
        for (size_t j = 0; j < experiment->reading_count; j++) {
            const struct coz_reading *reading =
                &profile->readings.items[experiment->first_reading + j];
            bool is_latency = reading->is_latency && !gains->lacks_in_flight;
            /* Little's law: latency is the operations in flight over their rate of arrival. */
            vector_push(trials, {experiment->line, reading->point, is_latency,
                                 lround(experiment->speedup * SPEEDUP_STEPS),
                                 experiment->duration * (is_latency ? reading->in_flight : 1),
                                 is_latency ? reading->arrivals : reading->visits});
        }
    }
    gains->core_wait = measured ? waits / measured : NAN;
}

static void add_sample_shares(const struct coz_profile *profile, struct gains *gains)
{
    struct keyset lines = {0};
    double total = 0;
    double *counts = memory_zeroed(profile->samples.count + gains->curves.count, sizeof(*counts));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct coz_samples *samples = &profile->samples.items[i];
        counts[coz_line_number(&lines, samples->line)] += samples->count;
        total += samples->count;
    }
    for (size_t i = 0; i < gains->curves.count; i++) {
        struct gain_curve *curve = &gains->curves.items[i];
        curve->sample_share =
            total > 0 ? counts[coz_line_number(&lines, curve->line)] / total : NAN;
    }
    free(counts);
    keyset_free(&lines);
}

static int compare_promise(const void *left, const void *right)
{
    const struct gain_curve *first = left, *second = right;
    return COMPARE(second->effect == EFFECT_GAIN, first->effect == EFFECT_GAIN)
               ?: COMPARE(second->best.gain, first->best.gain)
               ?: compare_lines(first->line, second->line)
               ?: strcmp(first->point, second->point)
                  ?: COMPARE(first->is_latency, second->is_latency);
}

void gains_analyze(const struct coz_profile *profile, struct gains *gains)
{
    *gains = (struct gains){0};
    struct trials trials = {0};
    vector_extend(&trials, 0);
    collect_trials(profile, gains, &trials);
    vector_sort(&trials, compare_trials);
    for (const struct trial *trial = trials.items, *end = trial + trials.count; trial < end;) {
        const struct trial *point_end = end_of_run(trial, end, compare_points);
        struct group baseline = {0};
        for (const struct trial *each = trial; each < point_end; each++)
            if (!each->speedup)
                group_add(&baseline, each);
        for (const struct trial *curve_end; trial < point_end; trial = curve_end) {
            curve_end = end_of_run(trial, point_end, compare_curves_of);
            add_curve(gains, trial, curve_end, &baseline);
        }
    }
    vector_free(&trials);
    add_sample_shares(profile, gains);
    vector_sort(&gains->curves, compare_promise);
}

void gains_free(struct gains *gains)
{
    for (size_t i = 0; i < gains->curves.count; i++)
        vector_free(&gains->curves.items[i].points);
    vector_free(&gains->curves);
}
