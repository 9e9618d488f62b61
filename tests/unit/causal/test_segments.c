#include "../shim/unit.h"

#include <math.h>
#include <stdlib.h>

#include "causal/segments.h"

enum { TICK = 4000000, SELECTED = 1, OTHER = 2, ROUNDS = 200000 };

/* A thread on a simulated clock, with a sample at each tick. */
struct thread {
    struct segments segments;
    uint64_t now, next_tick;
    int64_t reported; /* In this segment. */
};

static struct thread *new_thread(void)
{
    srand48(1);
    static struct thread thread;
    thread = (struct thread){.segments.tick = TICK, .next_tick = TICK / 3};
    return &thread;
}

/* Returns the time that it took, which varies by a tenth. */
static double run(struct thread *thread, causal_line line, double time)
{
    uint64_t length = (uint64_t)(time * (0.9 + 0.2 * drand48())), end = thread->now + length;
    for (; thread->next_tick <= end; thread->next_tick += TICK)
        thread->reported += segments_sample(&thread->segments, line, SELECTED, thread->next_tick);
    thread->now = end;
    return (double)length;
}

/* Returns what was reported for the segment that this call ends. */
static double call(struct thread *thread, uintptr_t place)
{
    int64_t time = thread->reported + segments_end(&thread->segments, place, SELECTED, thread->now);
    segments_begin(&thread->segments, place, thread->now);
    thread->reported = 0;
    return (double)time;
}

TEST(a_segment_of_one_line_counts_its_own_length)
{
    for (int length = 20000; length < 10 * TICK; length *= 3) {
        struct thread *thread = new_thread();
        for (int round = 0; round < ROUNDS / 10; round++) {
            double spent = run(thread, SELECTED, length), inside = call(thread, 1);
            run(thread, OTHER, length);
            assert_true(call(thread, 2) == 0);
            assert_true(round < ROUNDS / 20 || fabs(inside - spent) < 2);
        }
    }
}

TEST(mixed_segments_of_any_length_are_unbiased)
{
    for (int length = 100000; length < 10 * TICK; length *= 2) {
        struct thread *thread = new_thread();
        double spent = 0, reported = 0;
        for (int round = 0; round < ROUNDS; round++) {
            run(thread, OTHER, 0.3 * length);
            spent += run(thread, SELECTED, 0.3 * length);
            run(thread, OTHER, 0.4 * length);
            reported += call(thread, 1);
        }
        assert_true(fabs(reported / spent - 1) < 0.08);
    }
}

TEST(rare_long_tasks_do_not_colour_the_short_ones)
{
    struct thread *thread = new_thread();
    for (int round = 1; round < ROUNDS; round++) {
        bool is_long = round % 100 == 0;
        run(thread, is_long ? SELECTED : OTHER, is_long ? 20 * TICK : 10000);
        assert_true((call(thread, 1) > 0) == is_long);
    }
}

TEST(a_sample_after_a_pause_weighs_only_the_time_that_was_run)
{
    struct segments *segments = &new_thread()->segments;
    int64_t reported = 0;
    for (uint64_t tick = 1; tick <= 100; tick++) {
        reported += segments_sample(segments, SELECTED, SELECTED, tick * TICK);
        segments_skip(segments, TICK / 4);
    }
    assert_int_equal(reported, TICK + 99L * (TICK - TICK / 4));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_segment_of_one_line_counts_its_own_length),
        cmocka_unit_test(mixed_segments_of_any_length_are_unbiased),
        cmocka_unit_test(rare_long_tasks_do_not_colour_the_short_ones),
        cmocka_unit_test(a_sample_after_a_pause_weighs_only_the_time_that_was_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
