#include "unit.h"

#include <math.h>

#include "analysis/causal/gains.h"

enum { RUNS = 1000 };

static double normal(void)
{
    return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

/* The line saves `most_gain` when it costs nothing. Experiments scatter by 3%. */
static struct gains simulate(double most_gain, int repeats)
{
    struct coz_profile profile = {0};
    for (int i = 0; i < 3 * repeats; i++) {
        double speedup = i % 3 * 0.5, visits = 20 + floor(5 * drand48());
        double period = 1e7 * (1 - most_gain * speedup + 0.03 * normal());
        vector_push(&profile.readings, {.point = "op", .visits = visits});
        vector_push(&profile.experiments, {.line = {"a.c", 1},
                                           .speedup = speedup,
                                           .duration = visits * period,
                                           .first_reading = i,
                                           .reading_count = 1});
    }
    struct gains gains;
    gains_analyze(&profile, &gains);
    coz_profile_free(&profile);
    assert_int_equal(gains.curves.count, 1);
    return gains;
}

TEST(intervals_hold_the_truth_as_often_as_they_say)
{
    srand48(1);
    for (int repeats = 2; repeats <= 32; repeats *= 4) {
        int held = 0;
        for (int run = 0; run < RUNS; run++) {
            struct gains gains = simulate(0.2, repeats);
            struct gain_point half = gains.curves.items[0].points.items[1];
            held += half.low <= 0.1 && 0.1 <= half.high;
            gains_free(&gains);
        }
        assert_in_range(held, 0.92 * RUNS, 0.99 * RUNS);
    }
}

static int count_effects(double most_gain, int repeats, enum gain_effect effect)
{
    int count = 0;
    for (int run = 0; run < RUNS; run++) {
        struct gains gains = simulate(most_gain, repeats);
        count += gains.curves.items[0].effect == effect;
        gains_free(&gains);
    }
    return count;
}

TEST(an_effect_is_named_when_it_is_there_and_seldom_otherwise)
{
    srand48(1);
    assert_in_range(count_effects(0, 5, EFFECT_GAIN), 0, 0.05 * RUNS);
    assert_in_range(count_effects(0.1, 10, EFFECT_GAIN), 0.97 * RUNS, RUNS);
    assert_in_range(count_effects(-0.1, 10, EFFECT_LOSS), 0.97 * RUNS, RUNS);
    assert_in_range(count_effects(0, 60, EFFECT_NONE), 0.9 * RUNS, RUNS);
    assert_int_equal(count_effects(0.2, 1, EFFECT_NONE), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_hold_the_truth_as_often_as_they_say),
        cmocka_unit_test(an_effect_is_named_when_it_is_there_and_seldom_otherwise)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
