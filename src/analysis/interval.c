#include "analysis/interval.h"

#include <math.h>

static const double z = 1.959964;

double interval_step(int64_t sampling_interval, int64_t size, bool bytes)
{
    if (sampling_interval <= 1)
        return 0;
    double odds_against = 1 / expm1(((double)size + 1) / (double)sampling_interval);
    return bytes ? fmax(1, (double)size) * odds_against : odds_against;
}

void interval_add(struct estimate *sum, struct estimate other)
{
    sum->value += other.value;
    sum->variance += other.variance;
    sum->step = fmax(sum->step, other.step);
    sum->sampled |= other.sampled;
}

/* How fast the variance grows with the true value: on average, and at most. The two differ where
 * a few coarse samples sit on top of much that was recorded for certain. */
static double mean_slope(struct estimate estimate)
{
    return estimate.value > 0 ? estimate.variance / estimate.value : 0;
}

static double steepest_slope(struct estimate estimate)
{
    return fmax(mean_slope(estimate), fmin(estimate.step, sqrt(estimate.variance)));
}

/* The distance d at which d = z * sqrt(variance + slope * d). */
static double margin(double variance, double slope)
{
    return z * z * slope / 2 + z * sqrt(variance + z * z * slope * slope / 4);
}

/* How much may have gone by without a single sample that shows it. */
static double unseen(struct estimate estimate)
{
    return estimate.sampled && estimate.variance == 0 ? margin(0, estimate.step) : 0;
}

/* How far the truth may lie above `gain` minus `loss`. */
static double margin_up(struct estimate gain, struct estimate loss)
{
    double variance = gain.variance + loss.variance;
    if (variance == 0)
        return unseen(gain);
    double skew = steepest_slope(gain) * gain.variance - mean_slope(loss) * loss.variance;
    return margin(variance, skew / variance);
}

struct interval interval_of(struct estimate estimate)
{
    struct estimate nothing = {0};
    return (struct interval){
        fmax(fmin(0, estimate.value), estimate.value - margin_up(nothing, estimate)),
        estimate.value + margin_up(estimate, nothing)};
}

struct interval interval_of_change(struct estimate gain, struct estimate loss, bool same_run)
{
    double change = gain.value - loss.value, up = margin_up(gain, loss),
           down = margin_up(loss, gain);
    if (!same_run) {
        up = fmax(up, unseen(gain));
        down = fmax(down, unseen(loss));
    }
    /* Had nothing changed, the samples would have fallen on either side alike, with no skew. */
    double plain = margin(gain.variance + loss.variance, 0);
    if (fabs(change) <= plain) {
        up = fmax(up, plain);
        down = fmax(down, plain);
    }
    return (struct interval){change - down, change + up};
}

static double clamp(double value, double least, double most)
{
    return fmax(least, fmin(value, most));
}

void interval_split(const struct site_history *history, struct estimate *gain,
                    struct estimate *loss)
{
    struct estimate before = history->live_before, after = history->live_after;
    double change = after.value - before.value, variance_change = after.variance - before.variance;
    *gain = after;
    gain->value = clamp(after.value * history->young_share, fmax(0, change), history->allocated);
    struct estimate between = {history->allocated, history->allocated_variance, 0, true};
    gain->variance =
        clamp(gain->value * fmax(mean_slope(after), mean_slope(between)), fmax(0, variance_change),
              fmin(after.variance, history->allocated_variance));
    *loss = before;
    loss->value = gain->value - change;
    loss->variance = loss->value > 0 ? fmax(0, gain->variance - variance_change) : 0;
    /* A site that was not seen to free anything is taken to have freed nothing. Otherwise one early
     * period of coarse sampling would make every later small leak look like noise. */
    if (history->allocated <= change)
        loss->step = 0;
}
