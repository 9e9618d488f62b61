#include "unit.h"

#include "shim/heap/sample_interval.h"
#include "shim/heap/sampler.h"

#include <math.h>

static const uint64_t SECOND = 1000000000;

static bool is_paced;

/* As a hook does it. The weight is zero if the block is not sampled. */
static struct sample_weight allocate(size_t size, uint64_t interval, uint64_t checkpoint)
{
    struct sample_weight weight = {0};
    if (sampler_skip(size))
        return weight;
    sampler_undo(size);
    uint64_t drawn_under = sampler_decide(size, interval);
    if (drawn_under && is_paced)
        drawn_under = sampler_thin(size, drawn_under, sample_interval_for(size));
    if (drawn_under)
        weight = sampler_weigh(size, size, drawn_under);
    sampler_arm(interval, checkpoint);
    return weight;
}

TEST(weights_are_inverse_probabilities)
{
    sampler_seed(1);
    for (uint64_t interval = 2; interval <= 1 << 30; interval = interval * 5 / 2) {
        for (size_t size = 1; size < 40 * interval; size = size * 3 / 2 + 1) {
            double expected = size / -expm1(-(size + 1.0) / interval);
            assert_true(fabs(sampler_weigh(size, size, interval).bytes - expected) <=
                        1 + expected * 1e-6);
        }
    }
}

TEST(gaps_are_exponential)
{
    enum { DRAWS = 400000, INTERVAL = 1 << 20, BINS = 20 };
    int counts[BINS] = {0};
    sampler_seed(2);
    for (int i = 0; i < DRAWS; i++) {
        thread_self.interval = 0;
        sampler_arm(INTERVAL, UINT64_MAX);
        counts[(int)(BINS * -expm1(-(double)thread_self.bytes_until_slow_path / INTERVAL))]++;
    }
    double chi_square = 0;
    for (int i = 0; i < BINS; i++)
        chi_square += pow(counts[i] - (double)DRAWS / BINS, 2) / ((double)DRAWS / BINS);
    assert_true(chi_square < 43.8); /* the 99.9th percentile */
}

TEST(sizes_that_overflow_take_the_slow_path)
{
    sampler_seed(3);
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 1, SIZE_MAX / 2, SIZE_MAX / 2 + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        thread_self.bytes_until_slow_path = 1000;
        assert_false(sampler_skip(sizes[i]));
        sampler_undo(sizes[i]);
        assert_int_equal(thread_self.bytes_until_slow_path, 1000);
    }
}

/* The interval jumps after every sample, so it depends on the past as much as it can. */
TEST(no_bias_when_the_interval_changes)
{
    uint64_t interval = 1, truth = 0, bytes = 0, objects = 0;
    enum { COUNT = 10000000 };
    sampler_seed(4);
    for (size_t i = 0; i < COUNT; i++) {
        struct sample_weight weight = allocate(i % 500, interval, SAMPLE_INTERVAL_LEAST_CHECKPOINT);
        truth += i % 500;
        bytes += weight.bytes;
        objects += weight.objects;
        if (weight.objects || i % 1000 == 0)
            interval = 1UL << (bytes + i) % 17;
    }
    assert_float_equal((float)bytes / truth, 1, 0.02);
    assert_float_equal((float)objects / COUNT, 1, 0.02);
}

TEST(variance_estimates_are_unbiased)
{
    enum { TRIALS = 4000, BLOCKS = 300 };
    double errors[2] = {0}, claimed[2] = {0};
    sampler_seed(5);
    for (int trial = 0; trial < TRIALS; trial++) {
        double bytes = 0, objects = 0;
        for (size_t i = 0; i < BLOCKS; i++) {
            struct sample_weight weight = allocate(300 + i * 10, 2048, UINT64_MAX);
            bytes += (double)weight.bytes - (300.0 + i * 10);
            objects += weight.objects - 1.0;
            claimed[0] += (double)weight.bytes * weight.excess;
            claimed[1] += weight.objects * (weight.objects - 1.0);
        }
        errors[0] += bytes * bytes;
        errors[1] += objects * objects;
    }
    assert_float_equal(claimed[0] / errors[0], 1, 0.07);
    assert_float_equal(claimed[1] / errors[1], 1, 0.07);
}

/* A simulated program, in which a sample's timed half takes COST nanoseconds. */
enum { COST = 250 };
static uint64_t now, spent, kept_samples, kept_bytes;
static uint32_t share;

static void begin_program(void)
{
    now = spent = kept_samples = kept_bytes = 0;
    share = WORKING_SHARE_WHOLE;
    sample_interval.has_python = sample_interval.is_searching = false;
    sampler_seed(6);
    sample_interval_start(0, now);
}

static void run_program(uint64_t duration, size_t size, uint64_t pause, bool keeps_blocks)
{
    for (uint64_t end = now + duration; now < end; now += pause) {
        bool is_slow = thread_self.bytes_until_slow_path <= size;
        is_paced = true;
        struct sample_weight weight =
            allocate(size, sample_interval_fine(), sample_interval_checkpoint());
        is_paced = false;
        spent += weight.objects ? 2 * COST : 0;
        kept_samples += keeps_blocks && weight.objects;
        kept_bytes += keeps_blocks ? size : 0;
        if (weight.objects ? sample_interval_note_sample(&weight, 0, COST, now)
                           : is_slow && sample_interval_is_review_due(now))
            sample_interval_review(now, share, kept_bytes, kept_samples * 52);
    }
}

TEST(auto_spends_most_of_its_budget_and_no_more)
{
    begin_program();
    run_program(SECOND / 10, 200, 500, false);
    spent = 0;
    run_program(2 * SECOND, 200, 500, false);
    assert_in_range(spent, 2 * SECOND / 500, 2 * SECOND / 200);
}

TEST(auto_spends_more_on_python_and_in_a_search)
{
    for (int is_searching = 0; is_searching < 2; is_searching++) {
        begin_program();
        sample_interval.has_python = true;
        sample_interval.is_searching = is_searching;
        run_program(SECOND / 10, 200, 500, false);
        spent = 0;
        run_program(SECOND, 200, 500, false);
        uint64_t budget = SECOND / (is_searching ? 33 : 80);
        assert_in_range(spent, budget * 2 / 5, budget);
    }
}

TEST(auto_spends_less_when_the_process_gets_less_of_a_processor)
{
    begin_program();
    share = WORKING_SHARE_WHOLE / 4;
    run_program(SECOND, 200, 2000, false);
    spent = 0;
    run_program(4 * SECOND, 200, 2000, false);
    assert_in_range(spent, SECOND / 500, SECOND / 200);
}

TEST(auto_spreads_its_budget_over_bursts)
{
    begin_program();
    for (int burst = 0; burst < 20; burst++) {
        spent = burst == 4 ? 0 : spent;
        run_program(SECOND / 200, 2000, 100, false);
        now += SECOND / 4;
    }
    assert_in_range(sample_interval_current(), 8 << 10, 64 << 10);
    assert_in_range(spent, 4 * SECOND / 500, 4 * SECOND / 200);
}

static int count_exact_samples(uint32_t new_frames_each)
{
    begin_program();
    int count = 0;
    for (; sample_interval_current() == 1; count++)
        if (sample_interval_note_sample(&(struct sample_weight){100, 1, 0}, new_frames_each, COST,
                                        now += 100))
            sample_interval_review(now, share, 0, 0);
    return count;
}

TEST(auto_is_exact_for_longer_where_stacks_repeat)
{
    assert_int_equal(count_exact_samples(0), 6000);
    assert_int_equal(count_exact_samples(1), 1200);
}

TEST(auto_calms_down_within_ten_seconds)
{
    begin_program();
    run_program(SECOND / 2, 4000, 100, false);
    assert_int_equal(sample_interval_current(), 512 << 10);
    run_program(7 * SECOND, 100, SECOND / 50, false);
    assert_int_equal(sample_interval_current(), 1);
}

TEST(auto_is_exact_for_a_few_large_blocks)
{
    begin_program();
    run_program(10 * SECOND, 1 << 20, SECOND / 1000, false);
    assert_int_equal(sample_interval_current(), 1);
}

TEST(auto_keeps_live_samples_within_their_share)
{
    begin_program();
    run_program(1000 * SECOND, 300, SECOND / 5000, true);
    assert_in_range(kept_samples * 52, 1 << 20, (2 << 20) + kept_bytes / 250);
}

TEST(thinning_gives_the_longer_intervals_probability)
{
    enum { DRAWS = 400000, SHORT = 16 << 10, LONG = 64 << 10 };
    sampler_seed(6);
    for (size_t size = 0; size < 100 * LONG; size = size * 9 + 5) {
        double kept = 0;
        for (int i = 0; i < DRAWS; i++)
            kept += sampler_thin(size, SHORT, LONG) != 0;
        double expected = expm1(-(size + 1.0) / LONG) / expm1(-(size + 1.0) / SHORT);
        assert_true(fabs(kept / DRAWS / expected - 1) < 0.01);
    }
}

TEST(auto_samples_rare_sizes_more_finely)
{
    begin_program();
    run_program(SECOND / 2, 4000, 100, false);
    assert_int_equal(sample_interval_for(4000), 512 << 10);
    assert_int_equal(sample_interval_for(400), 64 << 10);
    run_program(SECOND, 400, 10, false);
    assert_int_equal(sample_interval_for(400), 512 << 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_are_inverse_probabilities),
        cmocka_unit_test(gaps_are_exponential),
        cmocka_unit_test(sizes_that_overflow_take_the_slow_path),
        cmocka_unit_test(no_bias_when_the_interval_changes),
        cmocka_unit_test(variance_estimates_are_unbiased),
        cmocka_unit_test(auto_spends_most_of_its_budget_and_no_more),
        cmocka_unit_test(auto_spends_more_on_python_and_in_a_search),
        cmocka_unit_test(auto_spends_less_when_the_process_gets_less_of_a_processor),
        cmocka_unit_test(auto_spreads_its_budget_over_bursts),
        cmocka_unit_test(thinning_gives_the_longer_intervals_probability),
        cmocka_unit_test(auto_samples_rare_sizes_more_finely),
        cmocka_unit_test(auto_is_exact_for_longer_where_stacks_repeat),
        cmocka_unit_test(auto_calms_down_within_ten_seconds),
        cmocka_unit_test(auto_is_exact_for_a_few_large_blocks),
        cmocka_unit_test(auto_keeps_live_samples_within_their_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
